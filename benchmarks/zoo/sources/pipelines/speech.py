"""Audio, from the waveform or to it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.zoo.sources.pipelines.layers import convnet, encoder, mlp
from benchmarks.zoo.subject import BATCH, TOKENS, Input, Size, indices, lengths

AUDIO = Input("audio", (BATCH, Size("samples", 512, 2048, 8192)))
FRAMES = Size("frames", 8, 24, 100)


class KeywordSpotter(nn.Module):
    inputs = (AUDIO,)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.register_buffer("mel", torch.rand(16, 65))
        self.body, self.head = convnet(1, 8, 16), nn.Linear(16, 6)

    def forward(self, audio: Tensor) -> Tensor:
        power = torch.stft(audio, 128, 64, window=self.window, return_complex=False).square().sum(-1)
        features = (self.mel @ power).clamp(min=1e-6).log10()
        return self.head(self.body(features[:, None]).mean((2, 3))).softmax(1)


class SpeechEnhancer(nn.Module):
    inputs = (AUDIO,)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(64))
        self.gain = mlp(33, 16, 33)

    def forward(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(audio, 64, 32, window=self.window, return_complex=True).transpose(1, 2)
        frames = torch.fft.irfft(spectrum * self.gain(spectrum.abs()).sigmoid()) * self.window
        return (frames[:, 1:, :32] + frames[:, :-1, 32:]).flatten(1)


class SpeakerEmbedder(nn.Module):
    inputs = (AUDIO,)

    def __init__(self) -> None:
        super().__init__()
        self.frames, self.head = mlp(64, 32, 16), nn.Linear(32, 8)

    def forward(self, audio: Tensor) -> Tensor:
        frames = (audio[:, 1:] - 0.97 * audio[:, :-1]).unfold(1, 64, 32)
        features = self.frames(frames - frames.mean(2, keepdim=True))
        return F.normalize(self.head(torch.cat([features.mean(1), features.std(1)], 1)))


class PackedRecognizer(nn.Module):
    inputs = (Input("features", (BATCH, FRAMES, 12)), Input("lengths", (BATCH,), lengths(FRAMES)))

    def __init__(self) -> None:
        super().__init__()
        self.listener, self.head = nn.GRU(12, 16, 2, batch_first=True, bidirectional=True), nn.Linear(32, 10)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(features, lengths, batch_first=True, enforce_sorted=False)
        return self.head(pad_packed_sequence(self.listener(packed)[0], batch_first=True)[0]).log_softmax(2)


class FastSpeech(nn.Module):
    inputs = (Input("phonemes", (TOKENS,), indices(40)),)

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.pitches, self.mix = nn.Embedding(40, 16), nn.Embedding(9, 16), encoder(16)
        self.predict, self.decode = mlp(16, 16, 2), nn.Conv1d(16, 20, 3, padding=1)
        self.register_buffer("bins", torch.linspace(-0.5, 0.5, 8))

    def forward(self, phonemes: Tensor) -> Tensor:
        hidden = self.mix(self.embed(phonemes)[None])[0]
        durations, pitch = self.predict(hidden).unbind(1)
        hidden = hidden + self.pitches(torch.bucketize(pitch, self.bins))
        frames = hidden.repeat_interleave((2 * durations.exp()).round().clamp(1, 6).long(), dim=0)
        return self.decode(frames.T[None])


class HarmonicVocoder(nn.Module):
    inputs = (Input("mel", (BATCH, 12, FRAMES)),)

    def __init__(self) -> None:
        super().__init__()
        self.pitch, self.up = nn.Conv1d(12, 1, 3, padding=1), nn.ConvTranspose1d(12, 4, 16, 8, 4)
        self.out = nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 1, 5, dilation=2))

    def forward(self, mel: Tensor) -> Tensor:
        pitch = F.interpolate(self.pitch(mel).sigmoid() / 10, scale_factor=8.0, mode="linear")
        source = torch.sin(2 * torch.pi * (pitch.cumsum(2) % 1)) + 0.03 * torch.randn_like(pitch)
        return self.out(F.pad(torch.cat([self.up(mel), source], 1), (4, 4), mode="circular")).tanh()


class VoiceActivity(nn.Module):
    """Keeps a state between calls, and skips the network in silence."""

    inputs = (Input("chunk", (BATCH, 256)), Input("state", (BATCH, 16)))
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.filters, self.update, self.head = nn.Conv1d(1, 8, 32, 16), nn.Linear(8, 16), nn.Linear(16, 1)

    def forward(self, chunk: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if chunk.square().mean() > 1:
            state = torch.tanh(self.update(self.filters(chunk.unsqueeze(1)).abs().mean(2)) + state)
        return self.head(state).sigmoid().squeeze(), state


PIPELINES = (
    KeywordSpotter,
    SpeechEnhancer,
    SpeakerEmbedder,
    PackedRecognizer,
    FastSpeech,
    HarmonicVocoder,
    VoiceActivity,
)
