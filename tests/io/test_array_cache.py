import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from helpers import create_test_image, write_pairs

from lowlight.data.dataset import Dataset
from lowlight.io.array_cache import load_cached_array


@pytest.mark.parametrize("byte_count", [0, 3, 40, 128, 1000])
def test_truncated_file_is_rebuilt(tmp_path, byte_count):
    path = tmp_path / "pixels.npy"
    np.save(path, create_test_image(0))
    os.truncate(path, byte_count)
    assert np.array_equal(load_cached_array(path, lambda: create_test_image(0)), create_test_image(0))


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EACCES])
def test_write_error_names_the_cache_file(tmp_path, monkeypatch, error_number):
    def fail_to_write(*_):
        raise OSError(error_number, os.strerror(error_number))

    write_pairs(tmp_path / "low", tmp_path / "high", 3)
    monkeypatch.setattr(Path, "write_bytes", fail_to_write)
    with pytest.raises(OSError, match=rf"{os.strerror(error_number)}.*decoded.+\.npy"):
        Dataset.from_directory("own", tmp_path, tmp_path / "decoded")


def test_concurrent_threads_write_one_file_once(tmp_path):
    decoded_images = []

    def decode_slowly():
        time.sleep(0.05)
        decoded_images.append(create_test_image(0))
        return create_test_image(0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load_cached_array, [tmp_path / "pixels.npy"] * 4, [decode_slowly] * 4))
    assert len(decoded_images) == 1


def test_computing_one_array_can_load_many_others(tmp_path):
    def sum_cached_arrays():
        return sum(load_cached_array(tmp_path / f"{index}.npy", lambda: np.ones(2)) for index in range(2000))

    thread = Thread(target=load_cached_array, args=(tmp_path / "sum.npy", sum_cached_arrays), daemon=True)
    thread.start()
    thread.join(timeout=60)
    assert np.load(tmp_path / "sum.npy").tolist() == [2000, 2000]
