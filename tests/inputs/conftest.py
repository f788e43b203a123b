import pytest

from tests.inputs.kinds import sentence_model


@pytest.fixture(scope="session")
def sentences(tmp_path_factory):
    return sentence_model(str(tmp_path_factory.mktemp("sentences")))
