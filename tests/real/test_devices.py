"""A container on a real kubelet sees the devices that we chose. No real GPU takes part."""

from tests.rig.devices import Driver, cel, claiming, gpu
from tests.rig.dra_driver import dra_driver
from tests.rig.real import logs, small

SHOW = "env | grep -E '^HAS_|FRACTION' | sort"


async def test_a_container_sees_the_devices_of_its_plan(lab, native):
    driver, devices = (
        Driver(lab.cluster, lab.namespace),
        [gpu(number, large=number == 2) for number in range(4)],
    )
    await driver.add_class()
    await driver.add_template(
        "large", driver.request(selectors=cel(f'device.attributes["{driver.name}"].large'))
    )
    with dra_driver(lab.sandbox, 1, driver.name, [each["name"] for each in devices]):
        await driver.add_slice("real-1", devices)
        await lab.submit("claim", claiming("large", command=SHOW))
        await lab.job("claim", state="succeeded")
        await lab.submit("part", small(SHOW, gpus=0.25))
        await lab.submit("pair", small(SHOW, gpus=2))
        await native.pod("native", gpus=1, cpu="10m", run=SHOW)

        for name, count in (("claim", 1), ("part", 1), ("pair", 2), ("native", 1)):
            await lab.job(name, state="succeeded")
            (pod,) = await lab.rows("pods", 1, job=name)
            chosen = sorted(f"HAS_GPU_{device[-1]}=yes" for device in pod["devices"])
            assert len(chosen) == count
            assert (await logs(lab, name)).split() == chosen + ["PHALANX_GPU_FRACTION=0.25"] * (
                name == "part"
            )
    assert await logs(lab, "claim") == "HAS_GPU_2=yes\n"
