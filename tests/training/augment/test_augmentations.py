import pytest
import torch
from torch.testing import assert_close

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.training.augment import eeg, motion
from physiostream.training.augment import general as a
from physiostream.training.augment.draws import AUGMENTATIONS
from physiostream.training.augment.steps import Augment

SLEEP = load_task("sleep")
RAMP = torch.arange(100.0).expand(64, 3, 100)
ONES = torch.ones(64, 3, 100)


@pytest.fixture(autouse=True)
def x():
    torch.manual_seed(0)
    return torch.randn(64, 3, 100)


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_keeps_the_shape_and_its_input_and_changes_the_window(name, x):
    before = x.clone()
    fields = {"name": name} | ({"high_hz": 10} if name == "band_pass" else {})
    after = Augment([fields], SLEEP)(x, neighbours=lambda: -x, backdrop=lambda: x.flip(0))
    assert after.shape == x.shape and after.isfinite().all()
    assert torch.equal(x, before) and not torch.allclose(after, x, atol=1e-3)


def test_jitter_adds_noise_of_the_stated_size(x):
    assert (a.jitter(5 * x, 0.2) - 5 * x).std() == pytest.approx(1, rel=0.05)


def test_scale_draws_one_gain_a_window_and_can_spare_gravity(x):
    gains = a.scale(ONES, 0.3)
    assert gains.std((1, 2)).max() < 1e-6 and gains.log().std() == pytest.approx(0.3, rel=0.3)
    assert_close(a.scale(x + 1, 0.3, about_mean=True).mean(2), x.mean(2) + 1)


def test_scale_steps_draws_a_factor_for_each_step_that_channels_share():
    factors = a.scale_steps(ONES, 0.5)
    assert factors.std(2).mean() == pytest.approx(0.5, rel=0.05)
    assert torch.equal(factors[:, 0], factors[:, 2])


def test_flip_reverses_time_and_negate_the_sign():
    assert torch.equal(a.flip(RAMP), 99 - RAMP) and torch.equal(a.negate(RAMP), -RAMP)


def test_permute_moves_whole_pieces_and_keeps_each_channel_its_own():
    channels = 1000 * torch.arange(3.0)[:, None]
    after = a.permute(RAMP + channels, 5) - channels
    assert torch.equal(after.sort().values, RAMP) and torch.equal(after[:, 0], after[:, 2])
    assert (after.diff() != 1).sum(2).max() == 4


def test_time_warp_changes_the_pace_but_not_the_order_or_the_ends():
    after = a.time_warp(RAMP)
    assert after.diff().min() > 0 and after.diff().std() > 0.05
    assert_close(after[..., [0, -1]], RAMP[..., [0, -1]])


def test_magnitude_warp_varies_the_gain_slowly():
    wave = ONES * (-1) ** torch.arange(100)
    gain = a.magnitude_warp(wave) / wave
    assert gain.diff().abs().max() < 0.1 < gain.std()


def test_time_shift_moves_all_steps_alike_within_its_limit():
    moves = (a.time_shift(RAMP, 0.2) - RAMP + 50) % 100 - 50
    assert moves.std(2).max() == 0 and 15 < moves.abs().max() <= 20


def test_resize_stretches_or_squeezes_evenly():
    pace = a.resize(RAMP, 1.5)[..., 30:70].diff()
    assert pace.std(2).max() < 1e-4 and 1 / 1.5 <= pace.min() < 0.8 and 1.3 < pace.max() <= 1.5


def test_crop_keeps_one_stretch_and_crop_resize_fills_the_window_with_it():
    kept = a.crop(ONES, 0.6)
    assert (kept.sum(2) == 60).all() and (kept.diff() != 0).sum(2).max() == 2
    assert_close(a.crop_resize(RAMP, 0.5).diff(), 0.5 * ONES[..., 1:], atol=1e-4, rtol=0)


def test_time_mask_hides_its_share_together_or_scattered():
    together, scattered = a.time_mask(ONES, 0.2), a.time_mask(ONES, 0.2, scattered=True)
    assert (together.sum(2) == 80).all() and (together.diff() != 0).sum(2).max() == 2
    assert scattered.mean() == pytest.approx(0.8, abs=0.02)
    assert (scattered.diff() != 0).sum(2).min() > 2


def test_frequency_mask_empties_one_band_and_leaves_the_rest(x):
    response = (torch.fft.rfft(a.frequency_mask(x, 0.2)) / torch.fft.rfft(x)).abs()
    assert ((response < 0.01).sum(2) == 10).all() and ((response > 0.99).sum(2) == 41).all()


def test_band_pass_keeps_only_the_band():
    waves = torch.sin(2 * torch.pi * torch.tensor([[2.0], [10], [30]]) * torch.arange(100) / 100)
    passed = a.band_pass(waves.sum(0)[None, None], rate=100, low_hz=5, high_hz=20)
    assert_close(passed[0, 0], waves[1], atol=1e-4, rtol=0)


def test_peak_mask_hides_the_beats_and_nothing_far_from_them():
    beats = ONES.clone()
    beats[..., 10::40] = 9
    after = a.peak_mask(beats, reach=2)
    assert after.max() == 1 and ((after == 0).sum(2) == 15).all()


def test_neighbours_come_from_the_next_window_or_channel(x):
    assert torch.equal(
        Augment([{"name": "time_neighbour"}], SLEEP)(x, neighbours=lambda: RAMP), RAMP
    )
    assert torch.equal(a.channel_neighbour(x)[:, 1], x[:, 0])


@pytest.mark.parametrize("degrees", [20, 180])
def test_rotate_turns_both_sensors_alike_by_a_proper_rotation_within_its_limit(degrees):
    turned = motion.rotate(torch.eye(3).repeat(500, 2, 1), degrees)
    assert_close(turned[:, :3], turned[:, 3:])
    assert_close(turned[:, :3] @ turned[:, :3].mT, torch.eye(3).expand(500, 3, 3))
    angles = ((turned[:, :3].diagonal(0, 1, 2).sum(1) - 1) / 2).clamp(-1, 1).acos().rad2deg()
    assert 0.9 * degrees < angles.max() <= degrees + 0.1 and turned[:, :3].det().min() > 0


def test_an_amplifier_is_one_smooth_filter_for_all_channels_of_either_polarity(x):
    response = (torch.fft.rfft(eeg.amplifier(x, rate=100)) / torch.fft.rfft(x)).real[..., 3:25]
    assert_close(response[:, 0], response[:, 2], atol=1e-3, rtol=1e-3)
    assert response.abs().log().diff().abs().max() < 0.3
    assert 0.2 < (response[:, 0, 0] > 0).float().mean() < 0.8


def test_tone_adds_one_high_frequency_and_overlay_a_weakened_window(x):
    added = torch.fft.rfft(eeg.tone(x, rate=100, low_hz=20) - x).abs()
    assert added.argmax(2).min() >= 20
    shares = eeg.overlay(ONES, backdrop=lambda: RAMP, least=0.1, most=0.5) - RAMP
    assert shares.min() >= 0.099 and shares.max() <= 0.501


def test_a_ride_a_swing_and_a_mount_move_the_sensor_and_leave_gravity(x):
    worn = 0.1 * x + torch.tensor([0.0, 0, 1])[:, None]
    for change in (motion.vehicle, motion.swing, motion.mount, motion.slow_sensor):
        gravity = change(worn, rate=50).mean(2).norm(dim=1)
        assert gravity.median() == pytest.approx(1, abs=0.1), change


def test_bursts_add_power_at_their_own_frequencies_or_take_it_from_there():
    x = torch.randn(64, 1, 3000)
    before, added, moved = (
        torch.fft.rfft(each).abs().square().mean((0, 1))[1:].view(50, 30).sum(1)
        for each in (x, eeg.bursts(x, rate=100), eeg.bursts(x, rate=100, within=True))
    )
    assert (added / before)[11:15].mean() > 3 and (added / before)[25:].max() < 1.01
    assert moved.sum() == pytest.approx(before.sum(), rel=0.25)


def test_only_spares_the_other_classes_and_alike_draws_once_for_all():
    after = Augment([{"name": "negate", "only": ["N1"]}], SLEEP)(ONES[:5], torch.arange(5))
    assert after[:, 0, 0].tolist() == [1, -1, 1, 1, 1]
    device = Augment([{"name": "scale"}], SLEEP)
    first, again, other = (device.alike(ONES, torch.zeros(64), seed) for seed in (1, 1, 2))
    assert first.std() < 1e-6 and torch.equal(first, again) and not torch.equal(first, other)


def test_p_is_the_share_of_windows_changed():
    after = Augment([{"name": "negate", "p": 0.25}], SLEEP)(torch.ones(2000, 1, 4))
    assert (after < 0).float().mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "jiter"}, "there are .* jitter"),
        ({"name": "jitter", "size": 1}, "takes sigma, p"),
        ({"name": "jitter", "sigma": "big"}, "must be a positive float"),
        ({"name": "time_neighbour"}, r"only for \[pretrain\]"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(fields, message, x):
    with pytest.raises(UserError, match=message):
        Augment([fields], SLEEP)(x)
