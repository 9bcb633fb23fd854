import pytest

from common.catalog import run_bundle

from ..support import mask, scan_path, voxels


@pytest.fixture(scope="package")
def clean(checkpoint, site, tmp_path_factory):
    out = tmp_path_factory.mktemp("clean")
    run_bundle("ttas_rc", checkpoint=checkpoint, dataset_dir=scan_path(site), output_dir=out)
    return mask(out)


@pytest.fixture
def image(site):
    return voxels(scan_path(site))
