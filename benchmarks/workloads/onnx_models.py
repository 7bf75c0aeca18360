"""The workloads in ONNX's text format. Weights are inputs of the graph."""

_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'

rmsnorm_linear = (
    _HEADER
    + """
main (float[8,4096] x, float[4096] g, float[4096,4096] w) => (float[8,4096] y)
<float two = {2.0}, float eps = {0.000001}> {
    sq = Pow(x, two)
    ms = ReduceMean<axes = [-1], keepdims = 1>(sq)
    safe = Add(ms, eps)
    root = Sqrt(safe)
    unit = Div(x, root)
    h = Mul(unit, g)
    y = MatMul(h, w)
}
"""
)

swiglu = (
    _HEADER
    + """
main (float[8,4096] x, float[4096,4096] wg, float[4096,4096] wu) => (float[8,4096] y) {
    a = MatMul(x, wg)
    s = Sigmoid(a)
    gate = Mul(a, s)
    up = MatMul(x, wu)
    y = Mul(gate, up)
}
"""
)

gqa_decode = (
    _HEADER
    + """
main (float[1,16,1,128] q, float[1,2,4096,128] k, float[1,2,4096,128] v) => (float[1,16,1,128] y)
<int64[1] at = {2}, int64[5] wide = {1,2,8,4096,128}, int64[4] flat = {1,16,4096,128},
 float scale = {0.08838834764}> {
    k1 = Unsqueeze(k, at)
    k2 = Expand(k1, wide)
    k3 = Reshape(k2, flat)
    v1 = Unsqueeze(v, at)
    v2 = Expand(v1, wide)
    v3 = Reshape(v2, flat)
    kt = Transpose<perm = [0,1,3,2]>(k3)
    raw = MatMul(q, kt)
    s = Mul(raw, scale)
    p = Softmax<axis = -1>(s)
    y = MatMul(p, v3)
}
"""
)
