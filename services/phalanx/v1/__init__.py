"""The protobuf messages. `make proto` generates the modules beside this one from proto/phalanx/v1."""

from phalanx.v1.commands_pb2 import Cancel, Command, Hold, Release, Reprioritize, Role, Submit, Topology
from phalanx.v1.events_pb2 import Event

__all__ = ["Cancel", "Command", "Event", "Hold", "Release", "Reprioritize", "Role", "Submit", "Topology"]
