"""EEG: its units, channel names, cleaning, checks and simulator."""

import re

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.stream.signals.hum import remove_hum
from physiostream.stream.signals.kind import Kind, Unit, words_of
from physiostream.stream.signals.quality import (
    Findings,
    Inspection,
    Mask,
    check_basic,
    white,
)
from physiostream.stream.signals.resample import Sampling
from physiostream.stream.signals.simulation import (
    Simulation,
    Wave,
    bump,
    coloured_noise,
    shaped_noise,
)
from physiostream.stream.signals.spectrum import Spectrum

_OTHER_SIGNAL = re.compile(
    r"eog|emg|ecg|ekg|eye|flow|spo2|sao2|ppg|^[lr]oc|^stim?\b|^(hr|mk|gsr|eda)\b"
    r"|(?<![a-z])(resp|temp(?!oral)|status|event|marker|trigger|annot|pleth|pulse|snore|thor|abd"
    r"|chin|(l|r|left|right)?leg|acc|gyr|aux|photic|vns|sound|posit|batter|label|headband)"
    # The heart's leads, and the eyes' as the AASM names them.
    r"|^(lead\W?)?(ml)?(i{1,3}|av[rlf]|v[1-6])$|^e[12]\W*[ma][12]$"
    # What a headset's app writes beside the samples.
    r"|^(delta|theta|alpha|beta|gamma|hsi)(?![a-z])|^(other|not used|analog|digital)"
)
_DECORATION = {"eeg", "raw", "pol", "ref", "le", "avg", "av", "car"}
# The same places under their older and newer names.
_SAME_PLACE = {"a1": "m1", "a2": "m2", "t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_PLACE = r"(?:fp|af|fc|ft|cp|tp|po|[fctpoam])(?:\d{1,2}|z)"

_RMS_UV = (1.0, 1500.0)
_LEAST_SPREAD_UV = 0.5
_LONG_SECONDS = 20
_STRETCHES = 5

# Each stage's typical spectrum at the forehead, in dB of uV^2/Hz at these frequencies.
_HZ = (0, 0.5, 1, 2, 4, 6, 8, 10, 13, 16, 20, 30, 40, 50)
_SLEEP_DB = {
    "W": (10, 21, 19, 13, 7, 5, 8, 13, 4, 3, 3, 3, 2, 0),
    "N1": (5, 16, 15, 9, 5, 3, 2, 0, -2, -4, -5, -7, -9, -10),
    "N2": (8, 19, 18, 14, 9, 5, 3, 1, 0, -4, -8, -12, -16, -22),
    "N3": (15, 29, 29, 23, 12, 8, 5, 2, -1, -6, -9, -14, -17, -22),
    "REM": (5, 16, 15, 10, 7, 4, 1, -2, -5, -8, -9, -11, -15, -17),
}
_NIGHT = [
    stage
    for stage, epochs in (
        *(("W", 4), ("N1", 3), ("N2", 10), ("N3", 14), ("N2", 6), ("REM", 10)),
        *(("N2", 12), ("N3", 6), ("N2", 8), ("REM", 14)),
    )
    for _ in range(epochs)
]
# A bipolar montage, and how strongly each channel shows the simulated seizure.
_FOCUS = {"Fp1-F7": 0.6, "F7-T7": 1, "T7-P7": 0.9, "P7-O1": 0.5} | dict.fromkeys(
    ("Fp2-F8", "F8-T8", "T8-P8", "P8-O2"), 0.0
)


def _channel_key(name: str) -> str:
    """`EEG C3-A2` and `c3m2` are both `c3-m2`."""
    bare = "".join(word for word in words_of(name) if word not in _DECORATION).removeprefix("eeg")
    if pair := re.fullmatch(f"({_PLACE})({_PLACE})?", bare):
        return "-".join(_SAME_PLACE.get(place, place) for place in pair.groups() if place)
    return bare


def _inspect(samples: Floats, sampling: Sampling, task: Task) -> Inspection:
    window, rate = samples[..., sampling.margin :], sampling.rate
    # A seizure can drive an amplifier to its limits for much of a few seconds, and still be seen.
    basic = check_basic(window, railed_share=0.5 if task.every_channel else 0.1)
    spectrum = Spectrum(window, rate)
    had_hum = remove_hum(samples, spectrum, rounded=sampling.rounded)
    if had_hum.any():
        spectrum = Spectrum(window, rate)
    hum_alone, *others = _check(window, spectrum, had_hum)
    if task.every_channel:
        square = _square(window[:, 0, :: max(1, int(rate / 100))]).reshape(-1, sampling.channels)
        # On most of many channels it is on all, also where the EEG hides it.
        square |= (square.sum(1) > 1 + sampling.channels / 2)[:, None]
        others.append(("unfamiliar", square.ravel()))
    # A pure tone sits at its own extremes, and is not to be called clipped for that.
    return Inspection([hum_alone, *basic, *others], had_hum)


def _check(samples: Floats, spectrum: Spectrum, had_hum: Mask) -> Findings:
    """EEG in microvolts, with its offset and its hum removed."""
    rms = np.sqrt(2 * spectrum.band(0.3, 38).sum(1))
    faint, tone = rms < _RMS_UV[0], np.zeros(len(rms), bool)
    long = spectrum.bin_hz <= 1 / _LONG_SECONDS
    # Within a short window a seizure is nearly a tone, and its spikes are as sharp as a
    # heartbeat, so there the test for tones is lenient and the one for pulses is left out.
    block, least_spread = (16, 0.15) if long else (22, 0.025)
    if min(25, spectrum.rate / 2) - 0.5 >= (block + 2) * spectrum.bin_hz:
        spread, whole = spectrum.continuum(0.5, 25, block)
        tone = ~faint & (spread < least_spread * whole)
        faint |= spread < _LEAST_SPREAD_UV
    # A short window has too few bins below the mains to tell muscle activity from noise.
    top_hz = max(46, min(46 if long else 150, 0.45 * spectrum.rate))
    edges_hz = (0.3, 3, 7, 13, 20, 30, 46, top_hz)
    findings: Findings = [
        ("noisy", faint & had_hum),
        ("unfamiliar", tone),
        ("flat", faint),
        ("noisy", white(spectrum, edges_hz)),
        ("unfamiliar", rms > _RMS_UV[1]),
    ]
    if long:
        # An open input's noise is white only as far as the amplifier's low-pass filter.
        findings.append(("noisy", white(spectrum, (1, 3, 7, 13, 20, 28))))
        findings.append(
            ("unfamiliar", _pulsed(samples[..., :: max(1, round(spectrum.rate / 100))]))
        )
    return findings


def _square(rows: Floats) -> Mask:
    """Sharp steps that come again upside down a second or more later, to the sample."""
    steps, count = rows[:, 2:] - rows[:, :-2], rows.shape[1] - 2
    steps /= np.abs(steps).max(1, keepdims=True) + 1e-9
    powers = steps * steps
    # The kurtosis of a smooth rhythm's steps is 1.5.
    sharp = count * np.vecdot(powers, powers) > 2.2 * np.square(powers.sum(1))
    steps, padded = steps[sharp], np.zeros((sharp.sum(), (3 * count // 256 + 1) * 128), np.float32)
    np.multiply(np.abs(steps), steps, out=padded[:, :count])
    # NumPy's FFT is far slower when it has to pad or convert the rows, or is given no `norm`.
    bins = np.fft.rfft(padded, norm="ortho")
    echoes, first, stop = np.fft.irfft(bins * bins.conj()), count // 4, count // 2
    overlaps = 1 - np.arange(first, stop, dtype=np.float32) / count
    sharp[sharp] = (echoes[:, first:stop] / overlaps).min(1) < -0.5 * echoes[:, 0]
    return np.asarray(sharp)


def _pulsed(samples: Floats) -> Mask:
    """Each stretch changes in a few sharp steps, as a heartbeat or a square wave does."""
    size = samples.shape[2] // _STRETCHES
    steps = np.diff(samples[..., : size * _STRETCHES].reshape(len(samples), -1, size))
    sizes = np.abs(steps, out=steps) @ np.ones(size - 1, np.float32)
    # The mean size of the steps between samples is 0.8 of their RMS for noise, and 0.6 or more
    # for EEG. It is under 0.5 only when a few large steps make up most of the change.
    pulsed: Mask = (np.square(sizes) < 0.5**2 * size * np.vecdot(steps, steps)).all(1)
    return pulsed


def _simulate(task: Task) -> Simulation:
    channels: tuple[str, ...] = ("EEG",)
    scene, seconds = (_seize, 15) if task.alarm else (_sleep, 30)
    if task.every_channel:
        channels, scene, seconds = tuple(_FOCUS), _seize_on_the_left, 20
    return Simulation(
        rate=max(100.0, task.rate),
        channels=channels,
        units=("uV",) * len(channels),
        scene_seconds=seconds,
        scene=scene,
    )


def _sleep(rng: "np.random.Generator", number: int, t: Wave) -> Wave:
    stage = _NIGHT[number % len(_NIGHT)]
    decibels = np.interp(np.fft.rfftfreq(len(t), t[1]), _HZ, _SLEEP_DB[stage])
    eeg = shaped_noise(rng, len(t), 10 ** (decibels / 20) / np.sqrt(2 * t[1]))
    for at in rng.uniform(2, 28, 3):
        if stage == "N2":
            eeg += 18 * bump(t, at, 0.3) * np.sin(2 * np.pi * 13 * t)
        elif stage == "W":
            eeg += 90 * bump(t, at, 0.12)
    return eeg[None]


def _seize(rng: "np.random.Generator", number: int, t: Wave) -> Wave:
    eeg = coloured_noise(rng, t, rms=28, slope=1, peak_hz=10, peak_height=3)
    if number % 4 == 2:
        phase = np.cumsum(np.linspace(5, 3, len(t))) * t[1] % 1
        discharge = 260 * np.sin(2 * np.pi * phase) - 650 * bump(phase, 0.8, 0.05)
        eeg = 2 * eeg + discharge * (1 + coloured_noise(rng, t, rms=0.15, slope=2.0))
    return eeg[None]


def _seize_on_the_left(rng: "np.random.Generator", number: int, t: Wave) -> Wave:
    eeg = np.array(
        [coloured_noise(rng, t, rms=25, slope=1, peak_hz=10, peak_height=3) for _ in _FOCUS]
    )
    if number % 4 == 2:
        hz = np.linspace(6, 3, len(t)) * (1 + coloured_noise(rng, t, rms=0.04, slope=2))
        for row, share in zip(eeg, _FOCUS.values(), strict=True):
            turn = 2 * np.pi * np.cumsum(hz) * t[1] + rng.uniform(0, 1)
            wave = np.sin(turn) + 0.4 * np.sin(2 * turn + 1) + 0.15 * np.sin(3 * turn + 2)
            row *= 1 + share
            row += share * 170 * wave * (1 + coloured_noise(rng, t, rms=0.25, slope=1.5))
    return eeg


KIND = Kind(
    topic="eeg",
    default_task="sleep",
    units={
        "V": Unit("voltage", 1e6, ("volt", "volts")),
        "mV": Unit("voltage", 1e3, ("millivolt", "millivolts")),
        "uV": Unit("voltage", 1.0, ("\N{GREEK SMALL LETTER MU}v", "microvolt", "microvolts")),
    },
    checks="eeg",
    inspect=_inspect,
    simulate=_simulate,
    channel_key=_channel_key,
    is_foreign=lambda name: _OTHER_SIGNAL.search(name.strip().lower()) is not None,
    is_place=lambda name: re.match(_PLACE, _channel_key(name)) is not None,
    usual_size=(3, 300),
    offset_step=1024,
    device_types=("eeg", "exg", "seeg", "ecog", "dbs"),
)
