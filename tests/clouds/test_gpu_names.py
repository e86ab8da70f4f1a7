import pytest

from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.registry import clouds
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.planning.select import NoOffer, find_gpu

H100 = "NVIDIA H100 80GB HBM3"
PRO_6000 = "NVIDIA RTX PRO 6000 Blackwell Server Edition"
# The cloud, the catalog's name, what nvidia-smi calls the card, and other spellings.
SPELLINGS = [
    ("gcp", "H100", H100, ["H100-80GB", "h100_80g", "H100 80 GiB", "H10080GB", "H100-SXM",
                           "H100SXM5", "H100-SXM5-80GB", "nvidia-h100-mega-80gb", "HGX H100"]),
    ("ovh", "H100", "NVIDIA H100 PCIe", ["H100-80GB", "H100 PCI-E", "H100 Tensor Core GPU"]),
    ("gcp", "H200", "NVIDIA H200", ["H200-141GB", "H200 SXM 141GB HBM3e"]),
    ("gcp", "B200", "NVIDIA B200", ["B200-180GB", "B200 SXM6"]),
    ("gcp", "A100-40GB", "NVIDIA A100-SXM4-40GB", ["A100 SXM 40GB", "nvidia-tesla-a100"]),
    ("gcp", "A100-80GB", "NVIDIA A100-SXM4-80GB", ["A10080GB", "A100-80G", "a100-80gb-sxm4"]),
    ("ovh", "A100-80GB", "NVIDIA A100 80GB PCIe", ["A100", "A100-PCIE"]),
    ("gcp", "V100", "Tesla V100-SXM2-16GB", ["V100-16GB", "TeslaV100"]),
    ("ovh", "V100S", "Tesla V100S-PCIE-32GB", ["V100S-32GB"]),
    ("gcp", "T4", "Tesla T4", ["T4-16GB", "nvidia-tesla-t4"]),
    ("ovh", "L40S", "NVIDIA L40S", ["L40S-48GB", "L40-S"]),
    ("gcp", "RTX-PRO-6000", PRO_6000, ["RTXPRO6000", "RTX PRO 6000 96GB", "RTX 6000 Pro"]),
    ("linode", "RTX-PRO-6000", PRO_6000, ["RTX 6000 Blackwell"]),
    ("linode", "RTX6000", "Quadro RTX 6000", ["RTX6000-24GB"]),
    ("linode", "RTX4000-Ada", "NVIDIA RTX 4000 Ada Generation", ["RTX4000", "RTX4000Ada"]),
]  # fmt: skip


def found(provider, written):
    return find_gpu(clouds()[provider], Catalog().offers(provider), written)


@pytest.mark.parametrize(("provider", "gpu", "card", "others"), SPELLINGS)
def test_clouds_and_adopted_servers_take_the_same_spellings(provider, gpu, card, others):
    for written in (gpu, card, *others):
        assert found(provider, written) == gpu, written
        assert Gpu(0, card).is_a(written), written


@pytest.mark.parametrize("provider", clouds())
def test_each_name_in_the_catalog_means_itself(provider):
    for gpu in {offer.gpu for offer in Catalog().offers(provider)}:
        assert found(provider, gpu) == gpu


@pytest.mark.parametrize(
    ("provider", "written", "advice"),
    [
        ("gcp", "H100-40GB", "Nearest: H100."),
        ("gcp", "H100 NVL 94GB", "Nearest: H100."),
        ("gcp", "V100-32GB", "Nearest: V100."),
        ("gcp", "A100-96GB", "Nearest: A100-80GB."),
        ("gcp", "A100-SXM4", "A100-40GB or A100-80GB"),
        ("gcp", "Tesla P100-PCIE-16GB", "P100 is retired"),
        ("gcp", "GB200", "not sold"),
        ("gcp", "80GB", "not sold"),
        ("ovh", "A100-40GB", "Nearest: A100-80GB."),
        ("ovh", "A10G", "Nearest: A10."),
        ("ovh", "L40-48GB", "Nearest: L40S."),
        ("linode", "RTX 6000 Ada", "not sold"),
        ("linode", "RTX A6000", "not sold"),
    ],
)
def test_another_gpu_is_never_taken_and_the_model_decides_the_nearest(provider, written, advice):
    with pytest.raises(NoOffer) as refusal:
        found(provider, written)
    assert advice in refusal.value.mistake.problem


@pytest.mark.parametrize(
    ("written", "card"),
    [
        ("H100-SXM", "NVIDIA H100 PCIe"),
        ("H100-80GB", "NVIDIA A100-SXM4-80GB"),
        ("H200", "NVIDIA GH200 480GB"),
        ("A10", "NVIDIA A10G"),
        ("RTXPRO6000", "Quadro RTX 6000"),
        ("RTX 6000 Blackwell", "NVIDIA RTX 6000 Ada Generation"),
    ],
)
def test_an_adopted_server_with_another_card_does_not_match(written, card):
    assert not Gpu(0, card).is_a(written)
