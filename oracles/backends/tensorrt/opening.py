"""The flags that must be settled before the model is parsed."""

from dataclasses import dataclass

from oracles.backends.tensorrt.use import Build, whole_number

STATIC_PLUGINS = ("--plugins", "--staticPlugins")
PLUGIN_FLAGS = (*STATIC_PLUGINS, "--dynamicPlugins")
NATIVE_NORM = "NATIVE_INSTANCENORM"  # off by default before release 10, and on from then
PARSER_FLAGS = {
    "--nativeInstanceNorm": NATIVE_NORM,
    "--ni": NATIVE_NORM,
    "--uint8AsymmetricQuantizationDLA": "ENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA",
    "--adjustForDLA": "ADJUST_FOR_DLA",
    "--enablePluginOverride": "ENABLE_PLUGIN_OVERRIDE",
}
CLEARED_PARSER_FLAGS = {"--pluginInstanceNorm": NATIVE_NORM, "--pi": NATIVE_NORM}


@dataclass(frozen=True)
class Opening:
    device: int | None
    static_plugins: tuple[str, ...]
    dynamic_plugins: tuple[str, ...]
    creation: tuple[str, ...]  # members of NetworkDefinitionCreationFlag
    parser_flags: tuple[str, ...]  # members of OnnxParserFlag
    cleared_parser_flags: tuple[str, ...]


def opening(build: Build) -> Opening:
    release = build.release
    creation = ["STRONGLY_TYPED"] if build.has("--stronglyTyped") else []
    parser_flags = {name for flag, name in PARSER_FLAGS.items() if build.has(flag)}
    if release.number < (10, 0):
        creation.append("EXPLICIT_BATCH")
        for_other_gpus = any(level.lower() != "none" for level in build.values("--hardwareCompatibilityLevel"))
        if for_other_gpus or build.has("--vc", "--versionCompatible"):
            parser_flags.add(NATIVE_NORM)
    return Opening(
        device=next((whole_number(flag) for flag in build.flags if flag.name == "--device"), None),
        static_plugins=build.values(*STATIC_PLUGINS),
        dynamic_plugins=build.values("--dynamicPlugins"),
        creation=tuple(creation),
        parser_flags=tuple(sorted(parser_flags)),
        cleared_parser_flags=tuple({name for flag, name in CLEARED_PARSER_FLAGS.items() if build.has(flag)}),
    )
