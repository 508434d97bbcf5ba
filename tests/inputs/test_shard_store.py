import numpy as np
import pytest

from octobert.inputs.shard_store import ShardStore

ARRAYS = {f"array {n}": np.full((n, 3), n, np.float16) for n in range(1, 50)}


def test_many_arrays_take_two_files_and_reach_a_store_that_is_already_open(tmp_path):
    reader = ShardStore(tmp_path)
    assert reader.read(ARRAYS) == {}
    ShardStore(tmp_path).write(ARRAYS)
    assert len(list(tmp_path.iterdir())) == 2
    np.testing.assert_equal(reader.read([*ARRAYS, "never written"]), ARRAYS)


@pytest.mark.parametrize("suffix", [".npy", ".json"])
@pytest.mark.parametrize("kept", [0, 20, -1])
def test_the_arrays_of_a_damaged_shard_are_missing_until_written_again(tmp_path, suffix, kept):
    ShardStore(tmp_path).write(ARRAYS)
    (file,) = tmp_path.glob(f"*{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    store = ShardStore(tmp_path)
    assert store.stored(ARRAYS) == set()

    store.write(ARRAYS)
    for reader in (store, ShardStore(tmp_path)):
        np.testing.assert_equal(reader.read(ARRAYS), ARRAYS)
