"""A call's signature: the arguments that all ranks must give alike."""

from hashlib import blake2b

Fields = dict[str, str]

FIELD_BYTES = 160


def abbreviate(text: str, limit: int) -> str:
    """ASCII on one line, within the limit. Different texts stay different."""
    text = text.encode("unicode_escape").decode()
    if len(text) <= limit:
        return text
    return f"{text[: limit - 15]}...{blake2b(text.encode(), digest_size=6).hexdigest()}"


def encode(fields: Fields) -> bytes:
    return "\n".join(
        f"{name}\t{abbreviate(value, FIELD_BYTES)}" for name, value in fields.items()
    ).encode()


def decode(description: bytes) -> Fields:
    lines = (line.partition("\t") for line in description.decode(errors="replace").splitlines())
    return {name: value for name, _, value in lines}


def digest(description: bytes) -> int:
    return int.from_bytes(blake2b(description, digest_size=8).digest(), "little")


def describe(fields: Fields) -> str:
    details = ", ".join(f"{name} {value}" for name, value in fields.items() if name != "operation")
    return f"{fields.get('operation')}({details})"
