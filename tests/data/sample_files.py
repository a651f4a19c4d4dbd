"""Writes tiny files in the formats of the standard data sets."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def idx(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return gzip.compress(header + array.tobytes())


def write_mnist(folder):
    (folder / "images.gz").write_bytes(idx(pixels(100, 28, 28)))
    (folder / "labels.gz").write_bytes(idx(np.arange(100, dtype=np.uint8) % 10))
    return str(folder / "images.gz"), str(folder / "labels.gz")


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return str(path)


def cifar_part(rows, key, labels):
    """What Python 2 pickled, whose strings are bytes."""
    minus_one = b"J" + struct.pack("<i", -1)
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN" + 2 * minus_one + b"K\x00tb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    shape = struct.pack("<cBcH", b"K", len(rows), b"M", 3072) + b"\x86"
    data = b"\x89T" + struct.pack("<I", rows.size) + rows.tobytes()
    array = empty + b"(K\x01" + shape + dtype + data + b"tb"
    numbers = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\x02}(U\x04data" + array + b"U" + bytes([len(key)]) + key + numbers + b"u."


def write_cifar(folder):
    """It has the files of both CIFAR-10 and CIFAR-100."""
    rows = pixels(5, 3072)
    ten = {
        "cifar/data_batch_2": cifar_part(rows[2:4], b"labels", [3, 4]),
        "cifar/data_batch_1": cifar_part(rows[:2], b"labels", [1, 2]),
        "cifar/test_batch": cifar_part(rows[4:], b"labels", [9]),
        "cifar/train": cifar_part(rows[:1], b"fine_labels", [77]),
    }
    return write_tar(folder / "cifar.tar.gz", ten)


def write_movielens(folder):
    ratings = "".join(f"{1 + at % 2}::{(5, 8, 8)[at % 3]}::{1 + at % 5}::0\n" for at in range(30))
    with zipfile.ZipFile(folder / "films.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        films = "5::Été Rain (1999)::Drama|Comedy\n8::Rain, The (2001)::Drama\n"
        archive.writestr("ml-1m/movies.dat", films.encode("latin1"))
        archive.writestr("ml-1m/users.dat", "1::F::25::7::10001\n2::M::56::3::10002\n")
        archive.writestr("ml-1m/ratings.dat", ratings)
    return str(folder / "films.zip")


def write_wmt14(folder):
    pairs = f"the cat\tle chat\nno pair\n{'the ' * 79}\tle\nthe dog\tle thé\n"
    files = {
        "wmt14/src.dict": b"<s>\n<e>\n<unk>\nthe\ncat\ndog\n",
        "wmt14/trg.dict": "<s>\n<e>\n<unk>\nle\nthé\nchat\n".encode(),
        "wmt14/train/train": pairs.encode(),
    }
    return write_tar(folder / "wmt14.tgz", files)
