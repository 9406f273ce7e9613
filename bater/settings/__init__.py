"""Every setting, with its type and its limits. docs/parameters.md says what each one does."""

from bater.settings.attacks import (
    ADAPTIVE_ATTACKS,
    AUTOATTACK,
    MULTI_TARGETED,
    STANDARD_ATTACKS,
    TRANSFER,
    WITHOUT_GRADIENTS,
    AdaptiveSettings,
    AttackSettings,
    CwSettings,
    ExtraAttackSettings,
    FgsmSettings,
    PgdSettings,
)
from bater.settings.base import (
    Count,
    CountOrZero,
    Distinct,
    Mode,
    Name,
    NonNegative,
    OptionalText,
    Positive,
    Section,
    Share,
)
from bater.settings.certify import CertifySettings
from bater.settings.data import MAX_SIDE, DataSettings, Size
from bater.settings.detector import (
    DetectorSettings,
    FeatureSettings,
    ReferenceSettings,
    RefitSettings,
    SampleSettings,
    calibration_images_needed,
    require_resolvable,
)
from bater.settings.experiments import AuditSettings, EvaluateSettings, ExperimentSettings
from bater.settings.model import ModelSettings
from bater.settings.served import Preprocessing, ServedSettings
from bater.settings.training import TrainSettings
from bater.settings.whole import Settings, parse_settings

__all__ = [
    "ADAPTIVE_ATTACKS",
    "AUTOATTACK",
    "MAX_SIDE",
    "MULTI_TARGETED",
    "STANDARD_ATTACKS",
    "TRANSFER",
    "WITHOUT_GRADIENTS",
    "AdaptiveSettings",
    "AttackSettings",
    "AuditSettings",
    "CertifySettings",
    "Count",
    "CountOrZero",
    "CwSettings",
    "DataSettings",
    "DetectorSettings",
    "Distinct",
    "EvaluateSettings",
    "ExperimentSettings",
    "ExtraAttackSettings",
    "FeatureSettings",
    "FgsmSettings",
    "Mode",
    "ModelSettings",
    "Name",
    "NonNegative",
    "OptionalText",
    "PgdSettings",
    "Positive",
    "Preprocessing",
    "ReferenceSettings",
    "RefitSettings",
    "SampleSettings",
    "Section",
    "ServedSettings",
    "Settings",
    "Share",
    "Size",
    "TrainSettings",
    "calibration_images_needed",
    "parse_settings",
    "require_resolvable",
]
