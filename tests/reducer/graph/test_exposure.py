import numpy as np
import onnx
import pytest
from onnx import helper

import reducer
from reducer.graph.case import Case
from reducer.graph.exposure import exposures
from reducer.report.privacy import kept
from tests.support import holds, operators, parse

NUMBER = np.float32(0.731234)
MARKS = {1: float(NUMBER), 2: float(NUMBER), 9: "MARK", 12: b"MARK"}  # by protobuf's types
ML = '<ir_version: 10, opset_import: ["" : 19, "ai.onnx.ml" : 3]>'


def routes(descriptor, before=()):
    """Every way to a field that can hold text, a float or a tensor's integers. No field is passed twice."""
    for field in descriptor.fields:
        if field.message_type and field not in before and len(before) < 7:
            yield from routes(field.message_type, (*before, field))
        elif field.type in MARKS or field.name.endswith(("32_data", "64_data", "ints")):
            yield (*before, field)


def clean():
    return parse("g0 (float[2] x0) => (float[2] y0) <float[1] w0 = {1}> { [Add_0] y0 = Add (x0, w0) }")


def planted(route):
    message = model = clean()
    for field in route[:-1]:
        inner = getattr(message, field.name)
        message = (inner[0] if inner else inner.add()) if field.is_repeated else inner
    field = route[-1]
    mark = MARKS.get(field.type, 731234)
    getattr(message, field.name).append(mark) if field.is_repeated else setattr(message, field.name, mark)
    return model


def listed(model):
    return kept(Case(model), False, False, False)


def test_a_marker_in_any_field_is_listed_and_named_or_can_be_dropped():
    assert listed(clean()) == []
    found = list(routes(onnx.ModelProto.DESCRIPTOR))
    assert len(found) > 500
    for route in found:
        model, where = planted(route), ".".join(field.name for field in route)
        assert listed(model), where
        for exposure in exposures(model):
            if exposure.drop:
                exposure.drop()
        if b"MARK" in model.SerializeToString():  # then it is listed by name, or as the value of something
            said = " ".join(listed(model))
            assert "MARK" in said or "the values of" in said or "the attributes" in said or route[-1].name == "s", where


def test_a_field_that_onnx_adds_later_is_private():
    model = onnx.load_from_string(clean().SerializeToString() + b"\xfa\x07\x04MARK")
    assert "fields unknown to ONNX" in listed(model)[0]


def everywhere():
    """A valid model with a marker wherever one can stand."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 19, "ai.onnx.ml" : 3, "MARKdomain" : 1, "MARKunused" : 1]>
        MARKg (float[MARKn,2] MARKx) => (float[?,?] MARKy, bool MARKz) <float[1] MARKw = {{{NUMBER}}}> {{
            MARKa = Mul (MARKx, MARKw)
            MARKb = MARKdomain.MARKf <MARKp = {NUMBER}> (MARKa)
            MARKy = ai.onnx.ml.LinearRegressor <coefficients = [{NUMBER}, {NUMBER}]> (MARKb)
            MARKo = Optional ()
            MARKz = OptionalHasElement (MARKo) }}
        <domain: "MARKdomain", opset_import: ["" : 19, "MARKinner" : 1]>
        MARKf <MARKp: float = {NUMBER}, MARKs: string = "MARK", MARKt: tensor = float[1] {{{NUMBER}}}> (MARKi) => (MARKq) {{
            MARKq = LeakyRelu <alpha: float = @MARKp> (MARKi) }}"""
    )
    model.graph.node[3].attribute.append(helper.make_attribute("type", helper.make_tensor_type_proto(1, ["MARKd"])))

    def mark(message):
        for field, value in message.ListFields():
            for inner in (value if field.is_repeated else [value]) if field.message_type else ():
                mark(inner)
        for field in message.DESCRIPTOR.fields:
            if field.name in ("doc_string", "denotation", "producer_name", "producer_version"):
                setattr(message, field.name, "MARK")
            elif field.name == "metadata_props":
                message.metadata_props.add(key="MARK", value="MARK")

    mark(model)
    return model


@pytest.mark.slow
def test_the_passes_replace_all_that_they_can():
    kinds = ("Mul", "LeakyRelu", "LinearRegressor", "Optional")
    flags = ["--shapes=MARKx:2x2"]
    result = reducer.reduce(
        everywhere(), oracle=lambda model: holds(*kinds)(model) and bool(model.functions), flags=flags
    )
    assert set(kinds) <= set(operators(result.model)) and result.report["kept"] == []
    for name in result.report["zip"]:
        data = (result.folder / name).read_bytes()
        assert b"MARK" not in data and NUMBER.tobytes() not in data and b"0.7312" not in data, name


def test_keys_stay_distinct_and_needed_values_are_listed():
    model = onnx.parser.parse_model(
        ML
        + """g (int64[2] x) => (float[2] y) {
        y = ai.onnx.ml.LabelEncoder <keys_int64s = [7312340, 7312350], values_floats = [0.731234, 0.25]> (x) }"""
    )
    result = reducer.reduce(model, oracle=lambda one: NUMBER.tobytes() in one.SerializeToString())
    assert "7312340" not in onnx.printer.to_text(result.model)
    assert [line.split(":")[0] for line in result.report["kept"]] == ["the values of the attributes `values_floats`"]


@pytest.mark.parametrize(
    ("node", "private"),
    [
        ('Resize <mode = "cubic", cubic_coeff_a = -0.6>', False),
        ('Resize <mode = "falcon">', True),
        ("Conv <kernel_shape = [31, 31], group = 512>", False),
        ("LeakyRelu <alpha = 0.731234>", True),
        ('Einsum <equation = "bij,bjk->bik">', False),
        ('RegexFullMatch <pattern = "falcon.*">', True),
        ("TfIdfVectorizer <pool_int64s = [731, 234]>", True),
    ],
)
def test_settings_are_told_from_data(node, private):
    model = parse(f"g0 (float[2] x0) => (float[2] y0) {{ y0 = {node} (x0) }}", 20)
    assert bool(listed(model)) == private


def test_data_behind_the_data_that_is_read():
    model = clean()
    model.graph.initializer[0].raw_data = np.float32(1).tobytes()
    model.graph.initializer[0].float_data[0] = NUMBER
    assert listed(model)
