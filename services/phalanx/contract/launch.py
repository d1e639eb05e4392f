"""One attempt of a job from Kafka: all that its pods have in common."""

from dataclasses import dataclass

from phalanx.contract.addresses import host_name, service_name
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.gangs import Gang


@dataclass(frozen=True, slots=True)
class Launch:
    job_id: int
    key: JobKey
    attempt: int
    gang: Gang
    framework: str
    scheduler_name: str
    instance: str
    """Tells this installation's pods from those of another one in the same cluster."""
    headless_service: bool = True
    array_index: int | None = None
    deadline: float | None = None
    warn_seconds: int | None = None

    @property
    def service(self) -> str | None:
        """A pod with no peers needs no Service, which spares the API server a write."""
        wanted = self.headless_service and self.gang.replicas > 1
        return service_name(self.job_id, self.key.name) if wanted else None

    @property
    def domain(self) -> str | None:
        """Relative to the cluster's own domain, which is on every pod's search path."""
        return self.service and f"{self.service}.{self.key.namespace}.svc"

    def address(self, role: str, index: int) -> str:
        return f"{host_name(role, index)}.{domain}" if (domain := self.domain) else "localhost"
