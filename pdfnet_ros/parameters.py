"""A dataclass of settings as a node's parameters, described and validated."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from pdfnet_core.errors import PdfnetError, one_line, suggest
from pdfnet_core.settings import convert

T = TypeVar("T")
_BUILT_IN = ("use_sim_time", "start_type_description_service")


class Parameters(Generic[T]):
    """`values` is always whole and valid. `apply` gets each change first, and raises to refuse."""

    def __init__(
        self,
        node: Node,
        kind: type[T],
        apply: Callable[[T], None],
        fixed: tuple[str, ...],
        log: logging.Logger,
    ) -> None:
        self._kind, self._apply, self._log = kind, apply, log
        given = {}
        overrides = set(node.get_parameters_by_prefix("")) - set(_BUILT_IN)
        for name in overrides:
            node.undeclare_parameter(name)
        for field in dataclasses.fields(kind):  # type: ignore[arg-type]
            limits = field.metadata.get("range")
            descriptor = ParameterDescriptor(
                description=field.metadata["meaning"],
                additional_constraints="from {} to {}".format(*limits) if limits else "",
                read_only=field.name in fixed,
                # ROS would refuse 5 for 5.0; `convert` checks the types instead.
                dynamic_typing=True,
            )
            given[field.name] = _plain(
                node.declare_parameter(field.name, field.default, descriptor)
            )
        for name in sorted(overrides - given.keys()):
            if not name.startswith("qos_overrides"):
                log.warning("the parameter '%s' is unknown; %s", name, suggest(name, given))
        try:
            self.values = convert(kind, given)
        except PdfnetError as error:
            raise PdfnetError(f"the parameter {error}") from error
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        current = vars(self.values)
        changes = {p.name: _plain(p) for p in parameters if p.name in current}
        try:
            changed = convert(self._kind, current | changes)
            if changes:
                self._apply(changed)
        except (PdfnetError, RuntimeError, MemoryError, OSError, ValueError) as error:
            self._log.warning("%s is unchanged: %s", ", ".join(changes), one_line(error))
            return SetParametersResult(successful=False, reason=one_line(error))
        self.values = changed
        return SetParametersResult(successful=True)


def _plain(parameter: Parameter) -> Any:
    """An empty list has no type in ROS, so it arrives as no value at all."""
    return [] if parameter.value is None else parameter.value
