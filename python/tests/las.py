"""Small LAS files with a CRS, written byte by byte so that thousands take no time."""

import struct


def record(user, number, data):
    return struct.pack("<H16sHH32s", 0, user.encode(), number, len(data), b"") + data


def wkt_record(text):
    return record("LASF_Projection", 2112, text.encode() + b"\0")


def key_records(keys):
    """`keys` maps each GeoTIFF key to an int, a float or a str."""
    rows, doubles, text = [(1, 1, 0, len(keys))], [], b""
    for key, value in sorted(keys.items()):
        if isinstance(value, float):
            rows.append((key, 34736, 1, len(doubles)))
            doubles.append(value)
        elif isinstance(value, str):
            rows.append((key, 34737, len(value) + 1, len(text)))
            text += value.encode() + b"|"
        else:
            rows.append((key, 0, 1, value))
    arrays = b"".join(struct.pack("<4H", *row) for row in rows), struct.pack(f"<{len(doubles)}d", *doubles), text
    return [record("LASF_Projection", 34735 + at, data) for at, data in enumerate(arrays) if data]


def write(path, crs=None, more=()):
    """Four points in 2 × 2. A `crs` of WKT makes it LAS 1.4, and a dictionary of keys or an EPSG code LAS 1.2."""
    modern = isinstance(crs, str)
    keys = {1024: 1, 3072: crs} if isinstance(crs, int) else crs
    records = [*([wkt_record(crs)] if modern else key_records(keys) if keys else []), *more]
    size, stride = (375, 30) if modern else (227, 20)
    head = bytearray(size)
    struct.pack_into("<4s2xH16x2B", head, 0, b"LASF", 16 * modern, 1, 4 if modern else 2)
    start = size + sum(map(len, records))
    struct.pack_into("<H2IBHI", head, 94, size, start, len(records), 6 * modern, stride, 0 if modern else 4)
    struct.pack_into("<12d", head, 131, *[0.5] * 3, *[0] * 3, 1.5, 0.5, 1.5, 0.5, 4, 1)
    if modern:
        struct.pack_into("<Q", head, 247, 4)
    points = [struct.pack("<3i", 1 + at % 2 * 2, 1 + at // 2 * 2, 2 + 2 * at).ljust(stride, b"\0") for at in range(4)]
    path.write_bytes(b"".join([head, *records, *points]))
    return path
