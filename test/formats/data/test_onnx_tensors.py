""".pb tensors as the onnx package writes them."""

import numpy as np
import onnx
import pytest
from reader import Reader


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def save(path, values, dtype=np.float32):
    path.parent.mkdir(exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(values, dtype)), path)


def test_each_file_of_a_folder_is_a_sample(reader):
    for index, dtype in enumerate([np.float32, np.float16, np.float64, np.int64]):
        save(reader.data / f"input_{index}.pb", [index, -1], dtype)
    onnx.save_tensor(onnx.helper.make_tensor("x", onnx.TensorProto.INT8, [1, 2], [4, -1]), reader.data / "typed.PB")
    np.testing.assert_array_equal(reader.read([1, 2]), [[[index, -1]] for index in range(5)])


def test_each_test_data_set_is_a_sample(reader):
    for index in range(2):
        save(reader.data / f"test_data_set_{index}/input_0.pb", [index, 5])
        save(reader.data / f"test_data_set_{index}/output_0.pb", [7, 7])
    assert reader.call([2]).stdout.split() == ["test_data_set_0", "test_data_set_1"]
    np.testing.assert_array_equal(reader.read([2]), [[0, 5], [1, 5]])
    (reader.work / "list.txt").write_text("data/test_data_set_1/input_0.pb")
    for path in ("data/test_data_set_1", "data/test_data_set_1/input_0.pb", "list.txt"):
        np.testing.assert_array_equal(reader.read([2], path=reader.work / path), [[1, 5]])

    save(reader.data / "test_data_set_1/input_1.pb", [1, 5])
    assert "input_1.pb: no input of the model is left" in reader.refusal([2])


def test_what_is_no_tensor_of_numbers_is_refused(reader):
    file = reader.data / "a.pb"
    save(file, [1, 2])
    assert "a.pb: the shape is 2" in reader.refusal([3])
    for contents in (b"", file.read_bytes()[:-1], b"some text"):
        file.write_bytes(contents)
        assert "a.pb: this is not an ONNX tensor" in reader.refusal([2])
    save(file, ["a", "b"], object)
    assert "string" in reader.refusal([2])
