"""The protobuf messages. `make proto` generates the modules beside this one from proto/phalanx/v1."""

from phalanx.v1.commands_pb2 import After, Array, Cancel, Command, Hold, Release, Reprioritize, Retry, Role, Submit, Topology, Update, Window, WindowName
from phalanx.v1.events_pb2 import Event

__all__ = ["After", "Array", "Cancel", "Command", "Event", "Hold", "Release", "Reprioritize", "Retry", "Role", "Submit", "Topology", "Update", "Window", "WindowName"]
