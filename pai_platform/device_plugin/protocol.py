"""What the plugin uses of kubelet's messages, in deviceplugin/v1beta1 and podresources/v1."""

from dataclasses import dataclass, field
from typing import Annotated

from pure_protobuf.annotations import Field
from pure_protobuf.message import BaseMessage

VERSION = "v1beta1"
DEVICE_PLUGIN = "v1beta1.DevicePlugin"
REGISTER = "/v1beta1.Registration/Register"
LIST_POD_RESOURCES = "/v1.PodResourcesLister/List"


@dataclass
class RegisterRequest(BaseMessage):
    version: Annotated[str, Field(1)] = ""
    endpoint: Annotated[str, Field(2)] = ""
    resource_name: Annotated[str, Field(3)] = ""


@dataclass
class Device(BaseMessage):
    id: Annotated[str, Field(1)] = ""
    health: Annotated[str, Field(2)] = ""


@dataclass
class ListAndWatchResponse(BaseMessage):
    devices: Annotated[list[Device], Field(1)] = field(default_factory=list)


@dataclass
class ContainerAllocateRequest(BaseMessage):
    device_ids: Annotated[list[str], Field(1)] = field(default_factory=list)


@dataclass
class AllocateRequest(BaseMessage):
    containers: Annotated[list[ContainerAllocateRequest], Field(1)] = field(default_factory=list)


@dataclass
class CdiDevice(BaseMessage):
    name: Annotated[str, Field(1)] = ""


@dataclass
class ContainerAllocateResponse(BaseMessage):
    cdi_devices: Annotated[list[CdiDevice], Field(5)] = field(default_factory=list)


@dataclass
class AllocateResponse(BaseMessage):
    containers: Annotated[list[ContainerAllocateResponse], Field(1)] = field(default_factory=list)


@dataclass
class ContainerDevices(BaseMessage):
    resource_name: Annotated[str, Field(1)] = ""
    device_ids: Annotated[list[str], Field(2)] = field(default_factory=list)


@dataclass
class ContainerResources(BaseMessage):
    devices: Annotated[list[ContainerDevices], Field(2)] = field(default_factory=list)


@dataclass
class PodResources(BaseMessage):
    name: Annotated[str, Field(1)] = ""
    namespace: Annotated[str, Field(2)] = ""
    containers: Annotated[list[ContainerResources], Field(3)] = field(default_factory=list)


@dataclass
class ListPodResourcesResponse(BaseMessage):
    pods: Annotated[list[PodResources], Field(1)] = field(default_factory=list)
