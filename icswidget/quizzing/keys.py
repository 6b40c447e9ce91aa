"""Each question's key: a code that says which example it shows, and what the model predicted.

Files of answers carry the keys, so that they can be scored with nothing else at hand. A key tells nothing to someone
who reads the page's source or the file. It is no secret from someone who runs `score_quiz`.
"""

import base64
import hashlib
import struct
from typing import NamedTuple

_LAYOUT = struct.Struct(">IH?")
_CHECK_BYTES = 3  # with the key's seven they make ten, which base 32 writes with no padding


class Key(NamedTuple):
    example: int  # its position in the result
    questions: int  # how many the quiz has
    predicted: bool  # whether the model gives the example the class


def seal(key: Key, quiz: str, question: int) -> str:
    """Code a key as sixteen letters and digits, which a spreadsheet leaves as they are."""
    content = _LAYOUT.pack(*key)
    check = _hash(quiz, question, content)[:_CHECK_BYTES]
    return base64.b32encode(_masked(content + check, quiz, question)).decode()


def unseal(code: str, quiz: str, question: int) -> Key | None:
    """Decode a key, or return None if this is not the code of that question of that quiz."""
    try:
        key = Key(*_LAYOUT.unpack_from(_masked(base64.b32decode(code), quiz, question)))
    except (ValueError, struct.error):
        return None
    return key if seal(key, quiz, question) == code else None


def _hash(quiz: str, question: int, content: bytes = b"") -> bytes:
    return hashlib.sha256(f"{quiz}/{question}/".encode() + content).digest()


def _masked(data: bytes, quiz: str, question: int) -> bytes:
    return bytes(byte ^ mask for byte, mask in zip(data, _hash(quiz, question), strict=False))
