// The PyTorch operators that an extension may call. To allow another, add its name.
#pragma once

// Both functions and methods.
#define SYMFUSE_OPERATORS(X) \
  X(abs) X(add) X(addmm) X(amax) X(amin) X(baddbmm) X(bmm) X(clamp) X(clamp_max) X(clamp_min) X(clone) \
  X(cos) X(div) X(erf) X(exp) X(flatten) X(log) X(log1p) X(log_softmax) X(logsumexp) X(matmul) X(maximum) \
  X(mean) X(minimum) X(mm) X(mul) X(mv) X(narrow) X(neg) X(permute) X(pow) X(reciprocal) X(relu) \
  X(reshape) X(rsqrt) X(select) X(sigmoid) X(sin) X(softmax) X(sqrt) X(square) X(squeeze) X(std) X(sub) \
  X(sum) X(t) X(tanh) X(transpose) X(tril) X(triu) X(unsqueeze) X(var) X(where) X(addcmul) X(argmax) \
  X(argmin) X(ceil) X(clip) X(cumprod) X(cumsum) X(dot) X(eq) X(expm1) X(flip) X(floor) X(gather) X(ge) \
  X(gt) X(index_select) X(le) X(log2) X(lt) X(ne) X(norm) X(prod) X(repeat_interleave) X(roll) X(round) \
  X(sign)

#define SYMFUSE_METHODS(X) \
  X(add_) X(clamp_) X(contiguous) X(copy_) X(cuda) X(detach) X(div_) X(expand) X(expand_as) X(fill_) \
  X(masked_fill) X(mul_) X(new_empty) X(new_zeros) X(relu_) X(repeat) X(reshape_as) X(slice) X(sub_) X(to) \
  X(type_as) X(view) X(view_as) X(zero_) X(clamp_min_) X(cpu) X(exp_) X(new_full) X(new_ones) \
  X(sigmoid_) X(sqrt_) X(tanh_) X(unfold)

#define SYMFUSE_SPLITS(X) X(chunk) X(split) X(split_with_sizes) X(unbind)

#define SYMFUSE_FUNCTIONS(X) \
  X(avg_pool2d) X(batch_norm) X(conv1d) X(conv2d) X(conv3d) X(elu) X(empty_like) X(full_like) X(gelu) \
  X(group_norm) X(hardswish) X(hardtanh) X(layer_norm) X(leaky_relu) X(linear) X(max_pool2d) X(mish) \
  X(ones_like) X(outer) X(silu) X(softplus) X(zeros_like) X(adaptive_avg_pool1d) X(adaptive_avg_pool2d) \
  X(adaptive_avg_pool3d) X(avg_pool1d) X(avg_pool3d) X(constant_pad_nd) X(conv_transpose1d) \
  X(conv_transpose2d) X(conv_transpose3d) X(convolution) X(dropout) X(embedding) X(hardsigmoid) \
  X(instance_norm) X(max_pool1d) X(max_pool3d) X(scaled_dot_product_attention) X(selu)

#define SYMFUSE_FACTORIES(X) \
  X(arange) X(cat) X(einsum) X(empty) X(eye) X(full) X(ones) X(stack) X(tensor) X(zeros)
