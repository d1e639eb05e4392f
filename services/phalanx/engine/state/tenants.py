"""Our pods that have been given single devices."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from phalanx.engine.state.runs import Pod


class Tenants:
    """By node, and by the name of a shared claim. The pods of each are in the order in which they came."""

    def __init__(self) -> None:
        self.unsettled: set[int] = set()
        """The nodes of pods that may have to take over the charge for a shared claim."""
        self._pods: dict[Hashable, dict[Pod, None]] = {}

    def of(self, node: int) -> Mapping[Pod, None]:
        return self._pods.get(node, {})

    def sharing(self, cluster: str, claim: str) -> Iterator[Pod]:
        return iter(self._pods.get((cluster, claim), ()))

    def everywhere(self) -> Iterable[Pod]:
        return (pod for key, pods in self._pods.items() if isinstance(key, int) for pod in pods)

    def paid_by_others(self, pod: Pod) -> list[str]:
        """The first of a shared claim's pods is charged for it."""
        names = {grant.shared_as for grant in pod.devices if grant.shared_as}
        return [name for name in names if next(self.sharing(pod.shape.cluster, name), pod) is not pod]

    def add(self, pod: Pod) -> None:
        for key in _keys(pod):
            self._pods.setdefault(key, {})[pod] = None

    def remove(self, pod: Pod) -> None:
        for key in _keys(pod):
            del (others := self._pods[key])[pod]
            if not others:
                del self._pods[key]
            elif isinstance(key, tuple):
                self.unsettled.update(other.node for other in others)


def _keys(pod: Pod) -> set[Hashable]:
    return {pod.node, *((pod.shape.cluster, grant.shared_as) for grant in pod.devices if grant.shared_as)}
