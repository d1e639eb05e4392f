"""A container on a real kubelet sees the devices that we chose. No real GPU takes part."""

from tests.rig.devices import Driver, cel, claiming, gpu
from tests.rig.dra_driver import MOUNT, VOLUME, dra_driver
from tests.rig.native import template
from tests.rig.real import logs, small

SHOW = "ls /devices; echo $PHALANX_GPU_FRACTION"


def showing(pod):
    pod["spec"]["volumes"], pod["spec"]["containers"][0]["volumeMounts"] = [VOLUME], [MOUNT]
    return pod


async def test_a_container_sees_the_devices_of_its_plan(lab, native):
    driver, mounting = Driver(lab.cluster, lab.namespace), {"volumes": [VOLUME], "volumeMounts": [MOUNT]}
    await driver.add_class()
    await driver.add_template(
        "large", driver.request(selectors=cel(f'device.attributes["{driver.name}"].large'))
    )
    with dra_driver(lab.sandbox, 1, driver.name):
        await driver.add_slice("real-1", [gpu(number, large=number == 4) for number in range(5)])
        selecting = claiming("large", command=SHOW)
        await lab.submit("claim", selecting | {"template": showing(selecting["template"])})
        await lab.submit("part", small(SHOW, gpus=0.25, **mounting))
        await lab.submit("pair", small(SHOW, gpus=2, **mounting))
        await native.create(
            "v1", "Pod", "native", spec=showing(template(gpus=1, cpu="10m", run=SHOW))["spec"]
        )

        for name, count in (("claim", 1), ("part", 1), ("pair", 2), ("native", 1)):
            await lab.job(name, state="succeeded")
            (pod,) = await lab.rows("pods", 1, job=name)
            chosen = sorted(device.rpartition("/")[2] for device in pod["devices"])
            assert len(chosen) == count
            assert (await logs(lab, name)).split() == chosen + ["0.25"] * (name == "part")
    assert (await logs(lab, "claim")).split() == ["gpu-4"]
