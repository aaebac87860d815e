"""Instances of the rules for images and sequences."""

import numpy as np

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import draw, noise


@makes("undilate")
def undilate(rng, _):
    operator, count, group = pick(rng, "Conv", "ConvTranspose"), ints(rng, 1, 2), pick(rng, 1, 2)
    settings = maybe(rng, strides=(ints(rng, 1, 3, count),), pads=(ints(rng, 0, 1, 2 * count),))
    weights, stored = {"w": noise(rng, 4, 4 // group, *ints(rng, 1, 3, count)), "b": noise(rng, 4)}, rng.random() < 0.5
    feed = lambda n: {"x": noise(rng, 2, 4, *[n] * count), **({} if stored else weights)}
    return one_node(
        rng,
        operator,
        feed,
        weights if stored else {},
        low=7,
        high=11,
        group=group,
        dilations=ints(rng, 2, 3, count),
        **settings,
    )


@makes("col2im")
def col2im(rng, _):
    count = pick(rng, 1, 2, 2, 3)
    block, pads = ints(rng, 1, 3, count), ints(rng, 0, 2, 2 * count)
    settings = {"strides": ints(rng, 1, 3, count), "dilations": ints(rng, 1, 2, count), "pads": pads}

    settings["dilations"] = settings["dilations"] if count == 2 else [1] * count  # which onnxruntime misreads

    def columns(image):
        spare = np.add(pads[:count], pads[count:]) - np.multiply(settings["dilations"], np.subtract(block, 1)) - 1
        return noise(rng, 2, 2 * np.prod(block), np.prod((image + spare) // settings["strides"] + 1))

    if rng.random() < 0.5:
        image = ints(rng, 5, 7, count)
        return one_node(
            rng, "Col2Im", lambda n: {"x": columns(image)}, {"image": image, "block": block}, opset=18, **settings
        )
    attributes, sides = ", ".join(f"{name}={value}" for name, value in settings.items()), ", ".join("abc"[:count])
    text = f"g (float[2, {2 * np.prod(block)}, m] x, float[{sides}] like) => (y) {{ image = Shape(like)  y = Col2Im<{attributes}>(x, image, block) }}"
    feed = lambda n: {"x": columns([n] * count), "like": noise(rng, *[n] * count)}
    return graph(rng, text, feed, low=5, high=9, stored={"block": block}, needs_inputs=True, opset=18)


@makes("pool-batch-axis")
def unbatched_pool(rng, _):
    count, operator = ints(rng, 1, 2), pick(rng, "MaxPool", "AveragePool", "LpPool")
    settings = {"kernel_shape": ints(rng, 2, 3, count), **maybe(rng, strides=([2] * count,), pads=([1] * 2 * count,))}
    instance = one_node(rng, operator, lambda n: {"x": noise(rng, 2, n, *[4] * (count - 1))}, low=3, **settings)
    meant = parse(
        f"g (float[{', '.join('?' * (count + 1))}] x) => (y) <int64[1] at = {{0}}> {{ a = Unsqueeze(x, at)  b = {operator}(a)  y = Squeeze(b, at) }}"
    )
    meant.graph.node[1].attribute.extend(instance.model.graph.node[0].attribute)
    return instance._replace(meant=meant)


@makes("max-pool", "sum-pool")
def pool(rng, rule):
    count = ints(rng, 1, 3)
    kernel = ints(rng, 2, 3, count)
    padding = pick(
        rng, {"pads": ints(rng, 0, 1, 2 * count)}, {"auto_pad": pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID")}, {}
    )
    settings = {"kernel_shape": kernel, "opset": 22, **padding}
    settings |= maybe(rng, strides=(ints(rng, 1, 3, count),), dilations=(ints(rng, 1, 2, count),), ceil_mode=(0, 1))
    feed = lambda n: {"x": floats(rng, 2, 2, *range(n, n + count))}
    if rule == "max-pool":
        return one_node(
            rng, "MaxPool", feed, low=5, high=9, outputs=ints(rng, 1, 2), **settings, **maybe(rng, storage_order=(0, 1))
        )
    operator, own = pick(
        rng, ("AveragePool", maybe(rng, count_include_pad=(0, 1))), ("LpPool", maybe(rng, p=(1, 2, 3)))
    )
    return one_node(rng, operator, feed, low=5, high=9, **settings, **own)


@makes("resize")
def resize(rng, _):
    mode = pick(rng, "nearest", "linear", "cubic")
    settings = maybe(
        rng,
        coordinate_transformation_mode=(
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
        ),
    )
    if mode == "nearest":
        settings |= maybe(rng, nearest_mode=("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
    else:
        settings |= maybe(rng, antialias=(0, 1), cubic_coeff_a=(-0.5,))
        settings |= maybe(rng, exclude_outside=(0, 1)) if mode == "cubic" else {}
    if rng.random() < 0.5:
        inputs, target = ["x", "", "t"], np.float32([1, 1, *rng.choice([0.4, 0.5, 0.75, 1, 1.3, 2, 3], 2)])
    else:
        inputs, target = ["x", "", "", "t"], ints(rng, 1, 12, 2)
        settings |= {"axes": pick(rng, [2, 3], [3, 2])} | maybe(
            rng, keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller")
        )
    feed = lambda n: {"x": noise(rng, 2, 2, n, n + 2)}
    return one_node(rng, "Resize", feed, {"t": target}, low=3, high=11, inputs=inputs, opset=19, mode=mode, **settings)


@makes("roi-align", "state-sampling-ratio")
def roi_align(rng, _):
    def feed(n):
        corners = rng.uniform(-6, 12, (n, 2))
        boxes = np.hstack([corners, corners + rng.uniform(0, 14, (n, 2))]).astype(np.float32)
        return {"x": noise(rng, 2, 3, 6, 7), "boxes": boxes, "at": rng.integers(0, 2, n)}

    settings = maybe(
        rng,
        mode=("avg", "max"),
        sampling_ratio=(0, 1, 2),
        output_height=(2, 3),
        output_width=(2,),
        spatial_scale=(0.5,),
    )
    opset = pick(
        rng, {"opset": 11}, {"opset": 16}, {"opset": 16, "coordinate_transformation_mode": "output_half_pixel"}
    )
    return one_node(rng, "RoiAlign", feed, low=0, **settings, **opset)


@makes("deform-conv")
def deform(rng, _):
    group, offset_group, kernel = pick(rng, 1, 2), pick(rng, 1, 2), ints(rng, 1, 2, 2)
    strides, dilations, pads = ints(rng, 1, 2, 2), ints(rng, 1, 2, 2), ints(rng, 0, 1, 4)
    sides = [(4 + pads[at] + pads[2 + at] - dilations[at] * (kernel[at] - 1) - 1) // strides[at] + 1 for at in (0, 1)]
    taps, is_masked = offset_group * np.prod(kernel), rng.random() < 0.5
    feed = lambda n: {
        "x": noise(rng, n, 2, 4, 4),
        "o": noise(rng, n, 2 * taps, *sides) * 2,
        **({"m": noise(rng, n, taps, *sides)} if is_masked else {}),
    }
    stored, inputs = (
        {"w": noise(rng, 2, 2 // group, *kernel), "b": noise(rng, 2)},
        ["x", "w", "o", "b", "m" if is_masked else ""],
    )
    return one_node(
        rng,
        "DeformConv",
        feed,
        stored,
        high=2,
        inputs=inputs,
        opset=19,
        group=group,
        offset_group=offset_group,
        strides=strides,
        dilations=dilations,
        pads=pads,
    )


@makes("pad-hidden-size", "split-directions")
def recurrent(rng, rule):
    operator, gates, settings = pick(
        rng,
        ("RNN", 1, {}),
        ("GRU", 3, maybe(rng, linear_before_reset=(0, 1))),
        ("LSTM", 4, maybe(rng, input_forget=(0, 1))),
    )
    direction = "bidirectional" if rule == "split-directions" else pick(rng, "forward", "reverse", "bidirectional")
    ways, hidden = 1 + (direction == "bidirectional"), ints(rng, 1, 6)
    stored = {"w": noise(rng, ways, gates * hidden, 3), "r": noise(rng, ways, gates * hidden, hidden) / 3, "b": noise(rng, ways, 2 * gates * hidden),
        "lengths": np.int32([2, 1]), "h": noise(rng, ways, 2, hidden), "c": noise(rng, ways, 2, hidden), "p": noise(rng, ways, 3 * hidden)}  # fmt: skip
    stored = dict(list(stored.items())[: ints(rng, 2, 7 if operator == "LSTM" else 5)])
    feed = lambda n: {"x": pick(rng, draw, noise)(rng, n, 2, 3)}
    return one_node(
        rng,
        operator,
        feed,
        stored,
        low=2,
        outputs=2 + (operator == "LSTM"),
        hidden_size=hidden,
        direction=direction,
        **settings,
        **maybe(rng, clip=(1.5,)),
    )


@makes("grid-sample")
def grid_sample(rng, _):
    rank = pick(rng, 2, 2, 3)
    mode, opset = pick(
        rng, ("linear", 20), ("nearest", 20), *[("cubic", 20), ("bilinear", 16), ("bicubic", 16)] * (rank == 2)
    )
    image, points = ints(rng, 1, 4, rank - 1), ints(rng, 1, 3, rank)
    feed = lambda n: {"x": noise(rng, 2, 3, n, *image), "grid": noise(rng, 2, *points, rank) * pick(rng, 0.5, 3)}
    settings = maybe(rng, padding_mode=("zeros", "border", "reflection"), align_corners=(0, 1))
    return one_node(rng, "GridSample", feed, opset=opset, mode=mode, **settings)


@makes("conv-as-matmul")
def computed_kernel(rng, _):
    rank, groups = ints(rng, 1, 3), pick(rng, 1, 2)
    window, image, has_bias = ints(rng, 1, 3, rank), ints(rng, 5, 7, rank), rng.random() < 0.5

    def feed(n):
        bias = {"b": noise(rng, n * groups)} if has_bias else {}
        return {"x": noise(rng, 2, 2 * groups, *image), "w": noise(rng, n * groups, 2, *window), **bias}

    settings = maybe(
        rng, pads=(ints(rng, 0, 2, 2 * rank),), strides=(ints(rng, 1, 3, rank),), dilations=(ints(rng, 1, 2, rank),)
    )
    return one_node(rng, "Conv", feed, group=groups, **settings)


@makes("roi-pool")
def roi_pool(rng, _):
    def feed(n):
        corners = pick(rng, rng.uniform(-4, 24, (n, 4)), rng.integers(-2, 20, (n, 4)))
        return {"x": floats(rng, 2, 2, 9, 11), "boxes": np.float32(np.c_[rng.integers(0, 2, n), corners])}

    settings = {"pooled_shape": ints(rng, 1, 3, 2), **maybe(rng, spatial_scale=(0.5, 0.3))}
    return one_node(rng, "MaxRoiPool", feed, needs_inputs=True, **settings)
