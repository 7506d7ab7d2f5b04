"""What `python -m paddle_opencl` tells users to install, on machines that are folders."""

from types import SimpleNamespace

import pytest

from paddle_opencl._cli.advice import DRIVERS, RELEASES, Hardware, advice

DEBIAN_12 = 'ID=debian\nVERSION_CODENAME=bookworm\nPRETTY_NAME="Debian 12"\n'
DEBIAN_13 = "ID=debian\nVERSION_CODENAME=trixie\n"
UBUNTU = 'ID=ubuntu\nID_LIKE=debian\nVERSION_CODENAME=noble\nPRETTY_NAME="Ubuntu 24.04 LTS"\n'
UHD_620, CORE_ULTRA, HASWELL, RADEON = (0x8086, 0x5917), (0x8086, 0x7D55), (0x8086, 0x0412), (0x1002, 0x744C)
POCL = SimpleNamespace(name="cpu-znver3-AMD EPYC", platform="Portable Computing Language", kind="CPU")


def machine(root, system, *gpus):
    """A GPU is a PCI vendor and device, or the name of its driver in Linux."""
    files = {"etc/os-release": system, "dev/dri/renderD128": ""}
    network_card = (0x8086, 0x1533, 0x020000)
    for slot, gpu in enumerate([network_card, *gpus]):
        if isinstance(gpu, str):
            (root / f"sys/bus/platform/devices/{slot}.gpu").mkdir(parents=True)
            (root / f"sys/bus/platform/devices/{slot}.gpu/driver").symlink_to(root / gpu)
            files[f"{gpu}/bind"] = ""
        else:
            for name, number in zip(["vendor", "device", "class"], [*gpu, 0x030000]):
                files[f"sys/bus/pci/devices/{slot}/{name}"] = f"{number:#06x}\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("system", "gpu", "said", "unsaid"),
    [
        (DEBIAN_12, UHD_620, "sudo apt-get install intel-opencl-icd", "github"),
        (DEBIAN_12, CORE_ULTRA, "github.com/intel/compute-runtime", "apt-get"),
        (DEBIAN_12, RADEON, "Debian 13", "apt-get"),
        (DEBIAN_12, HASWELL, "sudo apt-get install pocl-opencl-icd", "Intel"),
        (DEBIAN_13, UHD_620, "install mesa-opencl-icd\n  export RUSTICL_ENABLE=iris", "intel-opencl-icd"),
        (DEBIAN_13, RADEON, "install mesa-opencl-icd\n  export RUSTICL_ENABLE=radeonsi", "pocl"),
        (DEBIAN_13, (0x10DE, 0x2503), "nvidia-opencl-icd", "mesa"),
        (DEBIAN_13, "panthor", "RUSTICL_ENABLE=panfrost", "libmali"),
        (DEBIAN_13, "mali", "libmali", "mesa"),
        (DEBIAN_13, "adreno", "install -t trixie-backports mesa-opencl-icd", "pocl"),
        (UBUNTU, CORE_ULTRA, "intel-opencl-icd\nThose are the packages of Debian testing. Ubuntu 24.04 LTS", "pocl"),
        ("ID=fedora\n", RADEON, "ROCm", "apt-get"),
    ],
)
def test_it_fits_the_gpu_and_the_distribution(tmp_path, system, gpu, said, unsaid):
    text = "\n".join(advice([], machine(tmp_path, system, gpu)))
    assert (said in text, unsaid in text) == (True, False), text


def test_only_a_gpu_that_opencl_lacks_gets_advice(tmp_path):
    root = machine(tmp_path, DEBIAN_13, UHD_620, RADEON)
    intel = SimpleNamespace(name="Mesa Intel(R) UHD Graphics 620", platform="rusticl", kind="integrated GPU")
    amd = SimpleNamespace(name="gfx1100", platform="AMD Accelerated Parallel Processing", kind="discrete GPU")
    assert [sum(line.startswith("To use") for line in advice(each, root)) for each in ([POCL], [intel, POCL])] == [2, 1]
    assert advice([intel, amd], root) == []


def test_a_container_is_told_of_its_devices(tmp_path):
    root = machine(tmp_path, DEBIAN_13, RADEON)
    (root / "dev/dri/renderD128").unlink()
    assert "--device /dev/dri" in advice([], root)[-1]


def test_each_release_has_advice_for_all_hardware():
    assert [set(each) for each in [DRIVERS, *RELEASES.values()]] == [set(Hardware)] * 4
