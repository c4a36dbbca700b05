"""The parameters of the nodes."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.engines import MAX_THREADS
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.outputs.live_map import LiveMapSettings
from pdfnet_core.settings import setting

Reliability = Literal["auto", "reliable", "best_effort"]
_AUTOSTART = "Configure and activate without a lifecycle manager."


@dataclass(frozen=True)
class SegmentSettings(DetectionSettings):
    model: str = setting("default", "A shipped model's name, or the path of a model or ONNX file.")
    engine: str = setting("auto", "auto, cpu, cuda or torch.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    precision: str = setting("auto", "auto, fp32, int16 or int8.")
    threads: int = setting(0, "CPU threads; 0 for the cores allowed, up to 8.", 0, MAX_THREADS)
    max_pixels: int = setting(0, "Larger frames are scaled down; 0 for the engine's default.", 0)
    max_rate: float = setting(0.0, "The most frames to label a second; 0 for no limit.", 0)
    reliability: Reliability = setting("auto", "auto (the camera's), reliable or best_effort.")
    log_period: float = setting(10.0, "Seconds between logs of rate and latency; 0 for none.", 0)
    autostart: bool = setting(True, _AUTOSTART)

    @property
    def engine_choice(self) -> tuple[object, ...]:
        """The values whose change needs the model loaded again."""
        return self.model, self.engine, self.device, self.precision, self.threads, self.max_pixels


@dataclass(frozen=True)
class LocateNodeSettings(LocateSettings):
    pose_frame: str = setting(
        "", "The frame whose poses the odometry topic holds; empty to find it."
    )
    autostart: bool = setting(True, _AUTOSTART)


@dataclass(frozen=True)
class MapNodeSettings(LiveMapSettings, LocateNodeSettings):
    transform_tolerance: float = setting(
        1.0, "With localize, the seconds by which the transform to odom is post-dated.", 0, 10
    )
    # map_node has no such parameter, since its outputs are in the map's frame.
    target_frame: ClassVar[str] = ""  # type: ignore[misc]
