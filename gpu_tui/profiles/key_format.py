"""Validation of public keys, by RFC 4253, 5656 and 8709, and OpenSSH's PROTOCOL.u2f."""

import base64
import binascii

_RSA_BITS = range(1024, 16384 + 1)
# The prime p, and b in hexadecimal, of y^2 = x^3 - 3x + b (mod p).
_CURVES = {
    b"nistp256": (
        2**256 - 2**224 + 2**192 + 2**96 - 1,
        "5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b",
    ),
    b"nistp384": (
        2**384 - 2**128 - 2**96 + 2**32 - 1,
        "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe8141120314088f5013875ac6"
        "56398d8a2ed19d2a85c8edd3ec2aef",
    ),
    b"nistp521": (
        2**521 - 1,
        "51953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109e1"
        "56193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00",
    ),
}


def is_valid_key(key_type: str, encoded: str) -> bool:
    """Return whether the base64 text holds exactly one key of this type."""
    try:
        blob = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        return False
    name, *fields = _fields(blob) or [b""]
    if name != key_type.encode() or base64.b64encode(blob).decode() != encoded:
        return False
    match key_type, fields:
        case ("ssh-ed25519", [point]) | ("sk-ssh-ed25519@openssh.com", [point, _]):
            return len(point) == 32
        case "sk-ecdsa-sha2-nistp256@openssh.com", [b"nistp256", point, _]:
            return _is_on_curve(b"nistp256", point)
        case _, [curve, point] if name == b"ecdsa-sha2-" + curve and curve in _CURVES:
            return _is_on_curve(curve, point)
        case "ssh-rsa", [_, _]:
            exponent, modulus = (int.from_bytes(field, signed=True) for field in fields)
            are_odd = all(number > 1 and number % 2 for number in (exponent, modulus))
            return are_odd and modulus.bit_length() in _RSA_BITS
        case "ssh-dss", [_, _, _, _]:
            return all(int.from_bytes(field, signed=True) > 1 for field in fields)
    return False


def _fields(blob: bytes) -> list[bytes]:
    """Split length-prefixed fields. Return none if the last is truncated."""
    fields, end = [], 0
    while end < len(blob):
        start = end + 4
        end = start + int.from_bytes(blob[end:start])
        fields.append(blob[start:end])
    return fields if end == len(blob) else []


def _is_on_curve(curve: bytes, point: bytes) -> bool:
    prime, b = _CURVES[curve]
    size = (prime.bit_length() + 7) // 8
    if len(point) != 1 + 2 * size or point[0] != 4:  # 4 marks a point with both coordinates
        return False
    x, y = int.from_bytes(point[1 : 1 + size]), int.from_bytes(point[1 + size :])
    return max(x, y) < prime and (x**3 - 3 * x + int(b, 16) - y**2) % prime == 0
