"""Ratings of films, and pairs of English and French sentences."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from irgrad.frontend.arguments import require_count
from irgrad.frontend.downloads import Download
from irgrad.io.datasets import Dataset
from irgrad.io.files import PathLike, checked_mode, path_or_download, reading, tar_files

__all__ = ["WMT14", "Movielens"]

AGES = (1, 18, 25, 35, 45, 50, 56)
"""The youngest age of each group of users."""

START, END, UNKNOWN_ID = "<s>", "<e>", 2
MAX_WORDS = 80


class MovieInfo(NamedTuple):
    id: int
    categories: list[str]
    title: str


class UserInfo(NamedTuple):
    """`age` is a position in `AGES`."""

    id: int
    is_male: bool
    age: int
    job_id: int


def _numbered(words: Iterable[str]) -> dict[str, int]:
    return {word: number for number, word in enumerate(words)}


def _id(text: str) -> int:
    """Refuses at once one that no sample could hold."""
    return np.int64(text).item()


def _rows(archive: ZipFile, table: str) -> Iterable[list[str]]:
    lines = archive.read(f"ml-1m/{table}.dat").splitlines()
    return (line.decode("latin1").split("::") for line in lines)


class Movielens(Dataset[tuple]):
    """MovieLens 1M. `test_ratio` of the ratings, chosen by `rand_seed`, are the mode `test`.

    A sample is eight vectors: the user's id, gender, age group and job, the film's id, categories
    and title words, and the rating, from -3 to 5.
    """

    SOURCE = Download(
        "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip", "c4d9eecfca2ab87c1945afe126590906"
    )

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        test_ratio: float = 0.1,
        rand_seed: int = 0,
        download: bool = True,
    ) -> None:
        self.mode = checked_mode(mode)
        self.data_file = path_or_download(data_file, self.SOURCE, download)
        with (
            reading(self.data_file, "the MovieLens 1M archive"),
            ZipFile(self.data_file) as archive,
        ):
            self._read_films(archive)
            self.user_info = {
                int(user): UserInfo(_id(user), gender == "M", AGES.index(int(age)), _id(job))
                for user, gender, age, job, _ in _rows(archive, "users")
            }
            ratings = [
                (self.user_info[int(user)], self.movie_info[int(film)], float(stars))
                for user, film, stars, _ in _rows(archive, "ratings")
            ]
        is_test = np.random.RandomState(rand_seed).random(len(ratings)) < test_ratio
        self._ratings = [ratings[at] for at in np.flatnonzero(is_test == (self.mode == "test"))]

    def _read_films(self, archive: ZipFile) -> None:
        films = [
            MovieInfo(_id(film), categories.split("|"), re.sub(r"\(\d+\)$", "", title))
            for film, title, categories in _rows(archive, "movies")
        ]
        self.movie_info = {film.id: film for film in films}
        categories = {name for film in films for name in film.categories}
        words = {word for film in films for word in film.title.lower().split()}
        self.categories_dict = _numbered(sorted(categories))
        self.movie_title_dict = _numbered(sorted(words))

    def __getitem__(self, idx: int) -> tuple:
        user, film, stars = self._ratings[idx]
        numbers = user.id, not user.is_male, user.age, user.job_id, film.id
        categories = [self.categories_dict[name] for name in film.categories]
        words = [self.movie_title_dict[word] for word in film.title.lower().split()]
        ids = *([number] for number in numbers), categories, words
        return *(np.array(each, np.int64) for each in ids), np.array([2 * stars - 5])

    def __len__(self) -> int:
        return len(self._ratings)


class WMT14(Dataset[tuple]):
    """Pairs of at most 80 words, in the `dict_size` commonest words. The mode may also be `gen`.

    A sample is three vectors of ids: `<s> source <e>`, `<s> target` and `target <e>`.
    """

    SOURCE = Download(
        "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz", "0791583d57d5beb693b9414c5b36798c"
    )

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        dict_size: int = -1,
        download: bool = True,
    ) -> None:
        require_count(least=UNKNOWN_ID + 1, dict_size=dict_size)
        self.mode, self.dict_size = checked_mode(mode, "gen"), dict_size
        self.data_file = path_or_download(data_file, self.SOURCE, download)
        endings = "src.dict", "trg.dict", f"{self.mode}/{self.mode}"
        with reading(self.data_file, "the WMT14 archive"):
            files = tar_files(self.data_file, lambda name: name.endswith(endings))
            sources, targets, pairs = (_lines_of(files, ending) for ending in endings)
            self.src_dict = _numbered(sources[:dict_size])
            self.trg_dict = _numbered(targets[:dict_size])
            self._pairs = list(filter(None, map(self._encoded, pairs)))

    def _encoded(self, line: str) -> tuple[list[int], list[int]] | None:
        if len(sides := line.split("\t")) != 2:
            return None
        source = [self.src_dict.get(word, UNKNOWN_ID) for word in (START, *sides[0].split(), END)]
        target = [self.trg_dict.get(word, UNKNOWN_ID) for word in sides[1].split()]
        if max(len(source), len(target)) > MAX_WORDS:
            return None
        return source, [self.trg_dict[START], *target, self.trg_dict[END]]

    def get_dict(self, reverse: bool = False) -> tuple[dict[Any, Any], ...]:
        """The id of each word, or with `reverse` the word of each id, in the two languages."""
        both = self.src_dict, self.trg_dict
        return tuple({at: word for word, at in ids.items()} for ids in both) if reverse else both

    def __getitem__(self, idx: int) -> tuple:
        source, target = self._pairs[idx]
        return tuple(np.array(ids, np.int64) for ids in (source, target[:-1], target[1:]))

    def __len__(self) -> int:
        return len(self._pairs)


def _lines_of(files: dict[str, bytes], ending: str) -> list[str]:
    if not (texts := [text for name, text in files.items() if name.endswith(ending)]):
        raise ValueError(f"it has no file {ending}")
    return [line.strip().decode() for text in texts for line in text.splitlines()]
