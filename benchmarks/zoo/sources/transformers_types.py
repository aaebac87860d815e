"""Every model type of transformers, from its default configuration with the sizes turned down."""

import inspect
import re
from typing import Any

import numpy as np
import torch
import transformers
from transformers import PreTrainedModel
from transformers.models.auto import modeling_auto

from benchmarks.zoo.subject import BATCH, TOKENS, Draw, Input, Size, Subject, indices, padding_mask

MOST_PARAMETERS = 12_000_000
VOCABULARY = 256
# The first of these tasks that a type has gives its head.
TASKS = (
    modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_CTC_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_MAPPING_NAMES,
)
Limits = dict[str, int]  # the most that a setting may be, by the first pattern that matches its name
DEPTHS = {
    r"(\w+_)?(n|num|encoder|decoder)_(?!feat_extract|conv)(\w+_)?(layers?|blocks)|depths?|layers_per_block": 2,
    r"first_k_dense_replace": 1,
}
WIDTHS = {
    r"(\w+_)?(heads|n_head)": 2,
    r"qk_head_dim": 32,
    r"(\w+_)?head_(dim|size)|d_kv|d_head|kv_channels|\w+_lora_rank|(ssm_)?state_size|\w+_d_state": 16,
    r"rotary_dim": 8,
    r"(\w+_)?(hidden_size|hidden_dim|embed_dim|embedding_size|embedding_dim|projection_dim)|d_model|n_embd|dim": 32,
    r"emb_dim|d_embed|word_embed_proj_dim|conv_dim|lru_width|num_filters|codebook_dim|codebook_size": 32,
}
COUNTS = {
    r".*vocab_size.*": VOCABULARY,
    r".*token_(id|index)": VOCABULARY - 1,
    r"(\w+_)?(intermediate_size|ffn_dim|ffn_hidden_size|mlp_dim)|d_ff|dff|d_inner|n_inner|dim_feedforward": 64,
    r"num_experts_per_tok|moe_topk|top_k_experts|moe_k": 2,
    r"(\w+_)?(num_experts|num_local_experts|routed_experts)": 4,
    r"n_group|topk_group|n_groups": 1,
    r"max_position_embeddings|n_positions|max_seq_len": 512,
    r"sliding_window|attention_window|num_queries": 8,
}
STAGED_WIDTHS = ("hidden_sizes", "embed_dims")  # these keep their proportions
IMAGE_SIZE = 64


class Keywords(torch.nn.Module):
    """Passes the inputs by name, and returns the first few tensors, without caches."""

    def __init__(self, model: PreTrainedModel, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.names, tensors)))
        values = result.values() if isinstance(result, dict) else result if isinstance(result, tuple) else [result]
        return tuple(value for value in values if isinstance(value, torch.Tensor))[:3]


def architectures() -> list[str]:
    return list({name for task in TASKS for name in task})


def make(architecture: str, random: np.random.Generator) -> Subject:
    """Some types tie other settings to their depth or their widths, and only work if those are left alone."""
    found = next(task[architecture] for task in TASKS if architecture in task)
    model_class = getattr(transformers, found if isinstance(found, str) else found[0])
    failures = []
    for limits in (DEPTHS | WIDTHS | COUNTS, WIDTHS | COUNTS, DEPTHS | COUNTS):
        try:
            return working_subject(model_class, limits, random)
        except Exception as failure:  # each type has its own way to object
            failures.append(f"{type(failure).__name__}: {failure}"[:100])
    raise ValueError(f"no small configuration works: {'; '.join(dict.fromkeys(failures))}")


def working_subject(model_class: type[PreTrainedModel], limits: Limits, random: np.random.Generator) -> Subject:
    config = model_class.config_class.from_dict(shrunk(model_class.config_class().to_dict(), limits))
    if random.random() < 0.5:  # the default needs opset 14
        config._attn_implementation = "eager"
    config._experts_implementation = random.choice(["eager", "batched_mm"]).item()  # the default has no export
    with torch.device("meta"):
        parameters = sum(weight.numel() for weight in model_class(config).parameters())
    if parameters > MOST_PARAMETERS:
        raise ValueError(f"{parameters:,} parameters are left")
    model = model_class(config).float().eval()
    inputs = inputs_of(model)
    subject = Subject(Keywords(model, [given.name for given in inputs]), inputs)
    with torch.no_grad():
        subject.model(*map(torch.from_numpy, subject.feed(Draw(random, "opt", frozenset())).values()))
    return subject


def shrunk(settings: dict[str, Any], limits: Limits) -> dict[str, Any]:
    small = {key: shrunk_setting(str(key), value, limits) for key, value in settings.items()}
    layers, fewer = settings.get("num_hidden_layers"), small.get("num_hidden_layers")
    for key, value in small.items():
        if fewer != layers and isinstance(value, list) and len(value) == layers:
            # One of each kind of layer, where there are two kinds.
            small[key] = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
    return small


def shrunk_setting(key: str, value: Any, limits: Limits) -> Any:
    if isinstance(value, dict):
        return shrunk(value, limits)
    if key == "use_cache":
        return False
    if value == "resnet50":  # a backbone from timm
        return "resnet10t"
    if key == "mrope_section" and value:
        return [2, 3, 3]  # half of a head
    if isinstance(value, list | tuple):
        if key in STAGED_WIDTHS and WIDTHS.keys() <= limits.keys():
            return [max(8, width // 4) for width in value]
        return [shrunk_setting(key, item, limits) for item in value]
    if type(value) is not int:
        return value
    return min(value, next((limit for pattern, limit in limits.items() if re.fullmatch(pattern, key)), value))


def inputs_of(model: PreTrainedModel) -> tuple[Input, ...]:
    accepted = inspect.signature(model.forward).parameters
    config, main = model.config, model.main_input_name
    main = main if isinstance(main, str) else main[0]
    words = indices(min(getattr(config.get_text_config(), "vocab_size", None) or VOCABULARY, 100), low=4)
    inputs = []
    is_dual_encoder = "return_loss" in accepted
    if "input_ids" in accepted and (main == "input_ids" or is_dual_encoder):
        inputs.append(Input("input_ids", (BATCH, TOKENS), words))
        if "attention_mask" in accepted:
            inputs.append(Input("attention_mask", (BATCH, TOKENS), padding_mask))
    if "pixel_values" in accepted and (not inputs or is_dual_encoder):
        inputs.append(image_of(getattr(config, "vision_config", config)))
    if not inputs and "input_values" in accepted:
        samples = Size("samples", 1600, 3200, 6400)
        is_codec = hasattr(model, "decode")
        channels = (getattr(config, "audio_channels", 1),) if is_codec else ()
        inputs.append(Input("input_values", (BATCH, *channels, samples)))
    if not inputs and "input_features" in accepted:
        inputs.append(features_of(config))
    if not inputs:
        raise ValueError(f"no inputs are known for {main}")
    if config.is_encoder_decoder and "decoder_input_ids" in accepted:
        inputs.append(Input("decoder_input_ids", (BATCH, Size("decoded", 2, 5, 12)), words))
    return tuple(inputs)


def image_of(config: Any) -> Input:
    """A model that names its image size is given just that."""
    size = getattr(config, "image_size", None)
    sides: list[int | Size]
    if size is None:
        sides = [Size(name, IMAGE_SIZE, 96, 128) for name in ("height", "width")]
    else:
        sides = [size, size] if isinstance(size, int) else list(size)
    frames = (config.num_frames,) if hasattr(config, "num_frames") else ()
    return Input("pixel_values", (BATCH, *frames, getattr(config, "num_channels", 3), *sides))


def features_of(config: Any) -> Input:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        return Input("input_features", (BATCH, config.num_mel_bins, 2 * config.max_source_positions))
    keys = ("feature_projection_input_dim", "input_feat_per_channel", "num_mel_bins")
    width = next((getattr(config, key) for key in keys if hasattr(config, key)), 80)
    return Input("input_features", (BATCH, Size("frames", 32, 64, 128), width))
