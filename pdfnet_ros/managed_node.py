"""What all our nodes share: parameters, the lifecycle, and a diagnosis once a second."""

import logging
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from pdfnet_core.errors import one_line
from pdfnet_ros.messages import RESULTS
from pdfnet_ros.parameters import Parameters
from pdfnet_ros.runtime import Stopping, Throttle, log_through, ros, spin, steady_timer

_log = logging.getLogger(__name__)
_REMINDER_SECONDS = 15.0


class _Settings(Protocol):
    @property
    def autostart(self) -> bool: ...


T = TypeVar("T", bound=_Settings)


class ManagedNode(LifecycleNode, Generic[T]):
    """Configuring calls `load` and activating `start`; `stop` and `unload` undo them.

    A subclass calls `begin` as the last step of its `__init__`.
    """

    def __init__(self, name: str, kind: type[T], source: str, fixed: tuple[str, ...] = ()) -> None:
        """`source` is the topic by which the diagnosis names its hardware."""
        # Declaring them is the one public way to learn of misspelt ones.
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        log_through(self)
        self.throttle = Throttle(_log, _REMINDER_SECONDS)
        self._source, self._is_loaded, self._is_active = source, False, False
        self._settings = Parameters(self, kind, self.change, fixed=("autostart", *fixed))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RESULTS)
        steady_timer(self, 1.0, self._tick)
        self._survive_invalid_transitions()

    @property
    def settings(self) -> T:
        return self._settings.values

    def load(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def watch(self) -> None:
        """Called once a second while active, to call `diagnose`."""
        raise NotImplementedError

    def change(self, settings: T) -> None:
        """Take other settings, or raise to refuse them."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def unload(self) -> None:
        """Also called after a `load` that failed, or with none before it."""
        raise NotImplementedError

    def begin(self) -> None:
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
            _log.error("%s", one_line(error))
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

    def _tick(self) -> None:
        if self._is_active:
            self.watch()
        else:
            self.diagnose(DiagnosticStatus.OK, "not active", {})

    def _survive_invalid_transitions(self) -> None:
        """rclpy lets the request for a transition that the state lacks end the process."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def guarded(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                _log.warning("transition refused: %s", one_line(error))
                response.success = False
                return response

        service.callback = guarded


def run_node(make: Callable[[], ManagedNode[Any]], stopping: Stopping) -> None:
    with ros():
        node = make()
        try:
            spin(node, stopping)
        finally:
            node.release()
            node.destroy_node()
