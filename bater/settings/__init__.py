"""Every setting, with its type and its limits. docs/parameters.md says what each one does."""

# ruff: noqa: F401

from bater.settings.attacks import (
    ADAPTIVE_ATTACKS,
    AUTOATTACK,
    CHOSEN_CLASS,
    FROM_SOURCE,
    MULTI_TARGETED,
    OTHER_ATTACKERS,
    STANDARD_ATTACKS,
    TRANSFER,
    WITHOUT_GRADIENTS,
    AdaptiveSettings,
    AttackSettings,
    ExtraAttackSettings,
)
from bater.settings.base import Count, Mode, Name, Positive, Section
from bater.settings.certify import CertifySettings
from bater.settings.data import DataSettings, Size
from bater.settings.detector import (
    DetectorSettings,
    FeatureSettings,
    ReferenceSettings,
    RefitSettings,
    SampleSettings,
    calibration_images_needed,
    require_resolvable,
)
from bater.settings.experiments import AuditSettings
from bater.settings.model import ModelSettings
from bater.settings.served import Preprocessing, ServedSettings
from bater.settings.training import TrainSettings
from bater.settings.whole import Settings, parse_settings
from bater.settings.witness import NO_WITNESS, RANDOMISED, WitnessSettings
