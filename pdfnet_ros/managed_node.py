"""What all our nodes share: parameters, the lifecycle, and a diagnosis once a second."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Generic, Protocol, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.srv import ChangeState
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from pdfnet_core.errors import one_line
from pdfnet_ros.messages import RESULTS
from pdfnet_ros.parameters import Parameters
from pdfnet_ros.runtime import (
    SIGNAL_POLL_SECONDS,
    Stopping,
    Throttle,
    log_through,
    ros,
    steady_timer,
)

_REMINDER_SECONDS = 15.0


class _Settings(Protocol):
    @property
    def autostart(self) -> bool: ...


T = TypeVar("T", bound=_Settings)


class ManagedNode(LifecycleNode, Generic[T]):
    """Configuring calls `load` and activating `start`; `stop` and `unload` undo them."""

    drain_seconds = 0.0
    """How long messages are still taken after a signal to stop."""

    def __init__(self, name: str, kind: type[T], source: str, fixed: tuple[str, ...] = ()) -> None:
        """The topic `source` is the diagnosis's hardware id. `fixed` parameters are read-only."""
        # Declaring every override is the only public way to find misspelt parameters.
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.log = logging.getLogger(f"pdfnet_ros.{name}")
        log_through(self, self.log.name)
        self.throttle = Throttle(self.log, _REMINDER_SECONDS)
        self._source, self._is_loaded, self._is_active = source, False, False
        self._settings = Parameters(self, kind, self.change, ("autostart", *fixed), self.log)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RESULTS)
        steady_timer(self, 1.0, self._on_timer)
        self._survive_invalid_transitions()

    @property
    def settings(self) -> T:
        return self._settings.values

    def load(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def tick(self) -> None:
        """Runs once a second while the node is active, and must call `diagnose`."""
        raise NotImplementedError

    def change(self, settings: T) -> None:
        """Apply new settings before they become `self.settings`, or raise to refuse them."""

    def stop(self) -> None:
        raise NotImplementedError

    def unload(self) -> None:
        """Undo `load`. This also runs if `load` has failed, or was never called."""
        raise NotImplementedError

    def autostart(self) -> None:
        if self.settings.autostart:
            # Outside the transition, which would swallow the reason for a failure.
            self._ensure_loaded()
            self.trigger_configure()
            self.trigger_activate()

    def release(self) -> None:
        self._ensure_stopped()
        self.unload()
        self._is_loaded = False

    def diagnose(self, level: bytes, message: str, values: dict[str, Any]) -> None:
        shown = {key: round(v, 1) if isinstance(v, float) else v for key, v in values.items()}
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id=self.resolve_topic_name(self._source),
            values=[KeyValue(key=key, value=str(value)) for key, value in shown.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._ensure_loaded()
        except Exception as error:
            self.log.error("%s", one_line(error))
            self.release()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.start()
        self._is_active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._ensure_stopped()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _ensure_loaded(self) -> None:
        if not self._is_loaded:
            self.load()
            self._is_loaded = True

    def _ensure_stopped(self) -> None:
        if self._is_active:
            self._is_active = False
            self.stop()

    def _on_timer(self) -> None:
        if self._is_active:
            self.tick()
        else:
            self.diagnose(DiagnosticStatus.OK, "not active", {})

    def _survive_invalid_transitions(self) -> None:
        """Refuse a transition that the current state lacks. rclpy would end the process."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def guarded(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                self.log.warning("transition refused: %s", one_line(error))
                response.success = False
                return response

        service.callback = guarded


def run_nodes(kinds: Iterable[Callable[[], ManagedNode[Any]]], stopping: Stopping) -> None:
    """Run the nodes on one thread until `stopping` says so."""
    with ros(), ExitStack() as destroying, ExitStack() as releasing:
        executor, nodes = SingleThreadedExecutor(), [kind() for kind in kinds]
        for node in nodes:
            # All are released before any is destroyed, since one may hold another's subscriptions.
            destroying.callback(node.destroy_node)
            releasing.callback(node.release)
            node.autostart()
            executor.add_node(node)
        while not stopping():
            executor.spin_once(SIGNAL_POLL_SECONDS)
        end = time.monotonic() + max(node.drain_seconds for node in nodes)
        while (left := end - time.monotonic()) > 0:
            executor.spin_once(left)
