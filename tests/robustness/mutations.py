"""Small random changes to a file, made inside its wrappings so that many get past them."""

import contextlib
import gzip
import io
import json
import re
import tarfile
import zipfile

import numpy as np
import safetensors.numpy

NUMBERS = [0, 1, -1, 2, 3, 7, 17, 64, -5, 2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**56, 2**63 - 1]
NUMBERS += [
    2**63,
    -(2**63),
    10**30,
    "1.5",
    "-0.0",
    "1.0e400",
    "nan",
    "inf",
    "?",
    "true",
    "[]",
    '""',
]

_NUMBER = re.compile(rb"(?<![\w%.#@^])-?\d+(?:\.\d+)?|(?<=x)\d+(?=x)")
_WORDS = [
    re.compile(pattern)
    for pattern in (
        rb"%\w+",
        rb"\b(?:core|nn|kernel|dist|func|builtin)\.\w+",
        rb"(?<=[x<])(?:b?f|u?i)\d+",
        rb"tensor<[^<>]*>",
        rb'"[^"\n]*"',
        rb"\[[^][]*\]",
        rb"[A-Za-z_][\w-]*",
        rb"[^\w\s]",
    )
]


def mutate_bytes(rng, data):
    at, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8, 40])
    source, number = rng.randrange(len(data) + 1), rng.choice(NUMBERS[:17])
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    rests = [
        b"",
        data[at + size :],
        data[source : source + size] + data[at:],
        rng.randbytes(size) + data[at + size :],
        (number % 256**size).to_bytes(size, "little") + data[at + size :],
        flipped + data[at + 1 :],
    ]
    return data[:at] + rng.choice(rests)


def mutate_text(rng, text, donor=b""):
    """Mostly swaps a word for another of its kind: in one place, or wherever it stands."""
    pattern = rng.choice([_NUMBER] * 6 + _WORDS)
    if rng.random() < 0.05 or not (found := list(pattern.finditer(text))):
        return mutate_bytes(rng, text)
    if rng.random() < 0.05:
        lines = text.splitlines(keepends=True)
        at = rng.randrange(len(lines))
        lines[at : at + rng.randrange(2)] = rng.sample(lines, rng.randrange(2))
        return b"".join(lines)
    old = rng.choice(found)
    new = rng.choice(pattern.findall(rng.choice([text, text + donor])))
    if pattern is _NUMBER:
        new = str(rng.choice(NUMBERS[: rng.choice([8, None])])).encode()
    if rng.random() < 0.5:
        return text[: old.start()] + new + text[old.end() :]
    return pattern.sub(lambda match: new if match[0] == old[0] else match[0], text)


def mutate_safetensors(rng, data):
    end = 8 + int.from_bytes(data[:8], "little")
    where = rng.choice(["bytes", "header", "metadata", "tensor", *["program"] * 6])
    if where == "bytes":
        return mutate_bytes(rng, data)
    if where == "header":
        header = mutate_text(rng, data[8:end])
        return len(header).to_bytes(8, "little") + header + data[end:]
    metadata, arrays = json.loads(data[8:end])["__metadata__"], safetensors.numpy.load(data)
    if where == "program" and "@program" in arrays:
        arrays["@program"] = np.frombuffer(mutate_text(rng, bytes(arrays["@program"])), np.uint8)
    elif where == "tensor":
        arrays[rng.choice(sorted(arrays))] = arrays[rng.choice(sorted(arrays))].copy()
    else:
        metadata["irgrad"] = mutate_text(rng, metadata["irgrad"].encode()).decode("latin1")
    return safetensors.numpy.save(arrays, metadata)


def mutate_onnx(rng, data):
    import onnx
    from google.protobuf import text_format

    text = str(onnx.load_from_string(data)).encode()
    for _ in range(rng.choice([0, 5, 5, 5])):
        with contextlib.suppress(text_format.ParseError, ValueError):
            return text_format.Parse(mutate_text(rng, text), onnx.ModelProto()).SerializeToString()
    return mutate_bytes(rng, data)


def mutate_any(rng, data):
    """For an archive, or a file that is text, binary or both."""
    if rng.random() < 0.7 and data.startswith(b"\x1f\x8b"):
        return gzip.compress(mutate_any(rng, gzip.decompress(data)), mtime=0)
    if rng.random() < 0.7 and data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            member = rng.choice(archive.getmembers())
        start, stop = member.offset_data, member.offset_data + member.size
        changed = mutate_any(rng, data[start:stop]).ljust(member.size)[: member.size]
        return data[:start] + changed + data[stop:]
    if rng.random() < 0.7 and data.startswith(b"PK"):
        with (
            zipfile.ZipFile(io.BytesIO(data)) as old,
            zipfile.ZipFile(out := io.BytesIO(), "w") as new,
        ):
            chosen = rng.choice(old.infolist())
            for member in old.infolist():
                part = old.read(member)
                new.writestr(member, mutate_any(rng, part) if member is chosen else part)
        return out.getvalue()
    cut = rng.choice([128, len(data)])  # headers matter most
    return rng.choice([mutate_bytes, mutate_text])(rng, data[:cut]) + data[cut:]
