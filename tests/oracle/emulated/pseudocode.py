"""What instructions compute, restated from the pseudocode in AMD's RDNA manuals.

A case is the assembly, a function of the sources' bits, and the generations that have it. Vector cases take v1, v2
and v3 and write v4, which starts as OLD. Scalar ones take s10 and s11 with SCC set, and give s12 and SCC.
"""

import math
import operator

import numpy as np

OLD = 0x5EED1234
MASK = 0xFFFFFFFF
RDNA2, RDNA3, RDNA4 = (10,), (11,), (12,)
OLDER, NEWER, ALL = RDNA2 + RDNA3, RDNA3 + RDNA4, RDNA2 + RDNA3 + RDNA4


def signed(bits, width=32):
    bits &= (1 << width) - 1
    return bits - (1 << width) if width and bits >> width - 1 else bits


def fields(bits, width, sign):
    return [signed(bits >> at, width) if sign else bits >> at & (1 << width) - 1 for at in range(0, 32, width)]


def dot(a, b, width, signs):
    return sum(x * y for x, y in zip(fields(a, width, signs[0]), fields(b, width, signs[1]), strict=True))


def clamp(value, low, high):
    return max(low, min(high, value))


def f32(bits):
    return float(np.uint32(bits).view(np.float32))


def f16(bits):
    return float(np.uint16(bits & 0xFFFF).view(np.float16))


def bits32(value):
    return 0x7FC00000 if math.isnan(value) else int(np.float32(value).view(np.uint32))


def bits16(value):
    return 0x7E00 if math.isnan(value) else int(np.float16(value).view(np.uint16))


def bits16_towards_zero(value):
    bits = bits16(value)
    return bits - 1 if abs(f16(bits)) > abs(value) else bits


def low_half(bits):
    return OLD & 0xFFFF0000 | bits & 0xFFFF


def pair(low, high):
    return low & 0xFFFF | high << 16


def dot_of_halves(a, b, start):
    return bits32(f32(bits32(f32(start) + f16(a) * f16(b))) + f16(a >> 16) * f16(b >> 16))


def legacy_fma(a, b, c):
    """Zero times anything is zero."""
    return bits32(f32(a) * f32(b) + f32(c)) if f32(a) and f32(b) else c


def extreme(choose, *values):
    """NaN loses, and -0 is less than 0."""
    numbers = [value for value in values if not math.isnan(value)]
    return choose(numbers, key=lambda value: (value, math.copysign(1, value))) if numbers else math.nan


def median(*values):
    return extreme(min, *values) if any(map(math.isnan, values)) else sorted(values)[1]


def to_integer(value, low, high):
    return 0 if math.isnan(value) else int(clamp(value, low, high))


def permuted_byte(data, selector):
    if selector >= 12:
        return 0xFF * (selector > 12)
    return 0xFF * (data >> 16 * (selector - 8) + 15 & 1) if selector >= 8 else data >> 8 * selector & 0xFF


def class_of(bits):
    exponent, fraction, negative = bits >> 23 & 0xFF, bits & 0x7FFFFF, bits >> 31
    if exponent == 0xFF:
        return fraction >> 22 if fraction else (9, 2)[negative]
    return (8, 3)[negative] if exponent else (7, 4)[negative] if fraction else (6, 5)[negative]


def first_one(bits, places):
    return next((count for count, place in enumerate(places) if bits >> place & 1), -1)


def choice(comparison):
    return f"{comparison}\nv_cndmask_b32 v4, 0, 1, VCC"


def quotient(a, b):
    return bits32(np.float32(f32(a)) / np.float32(f32(b)))


# What LLVM makes of v1 / v2.
DIVISION = """v_div_scale_f32 v5, null, v2, v2, v1
v_rcp_f32 v6, v5
v_fma_f32 v7, -v5, v6, 1.0
v_fmac_f32 v6, v7, v6
v_div_scale_f32 v7, VCC, v1, v2, v1
v_mul_f32 v8, v7, v6
v_fma_f32 v9, -v5, v8, v7
v_fmac_f32 v8, v9, v6
v_fma_f32 v5, -v5, v8, v7
v_div_fmas_f32 v5, v5, v6, v8
v_div_fixup_f32 v4, v5, v2, v1"""

INTEGERS = [
    ("s_mov_b32 m0, 2\nv_movrels_b32 v4, v1", lambda a, b, c: c),
    ("s_mov_b32 m0, 3\nv_movreld_b32 v1, v2", lambda a, b, c: b),
    ("v_add_co_u32 v5, VCC, s0, v0\nv_mov_b32 v6, s1\nflat_load_dword v4, v[5:6]", lambda a, b, c: a),
    ("v_add_nc_u32 v4, v1, v2 clamp", lambda a, b, c: min(a + b, MASK)),
    ("v_sub_nc_u32 v4, v1, v2 clamp", lambda a, b, c: max(a - b, 0)),
    ("v_subrev_nc_u32 v4, v1, v2", lambda a, b, c: b - a),
    ("v_add_nc_i32 v4, v1, v2 clamp", lambda a, b, c: clamp(signed(a) + signed(b), -(2**31), 2**31 - 1)),
    ("v_add_nc_i16 v4, v1, v2 clamp", lambda a, b, c: low_half(clamp(signed(a, 16) + signed(b, 16), -32768, 32767))),
    ("v_mul_hi_u32 v4, v1, v2", lambda a, b, c: a * b >> 32),
    ("v_mul_hi_i32 v4, v1, v2", lambda a, b, c: signed(a) * signed(b) >> 32),
    ("v_mul_hi_i32_i24 v4, v1, v2", lambda a, b, c: signed(a, 24) * signed(b, 24) >> 32),
    ("v_mad_i32_i24 v4, v1, v2, v3", lambda a, b, c: signed(a, 24) * signed(b, 24) + c),
    ("v_mad_u32_u24 v4, v1, v2, v3", lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) + c),
    ("v_mad_i32_i16 v4, v1, v2, v3 op_sel:[1,0,0,0]", lambda a, b, c: signed(a >> 16, 16) * signed(b, 16) + c),
    ("v_mad_u16 v4, v1, v2, v3 op_sel:[0,1,0,1]", lambda a, b, c: pair(OLD, a * (b >> 16) + c)),
    ("v_med3_i32 v4, v1, v2, v3", lambda a, b, c: sorted(map(signed, (a, b, c)))[1]),
    ("v_minmax_u32 v4, v1, v2, v3", lambda a, b, c: max(min(a, b), c), NEWER),
    ("v_maxmin_i32 v4, v1, v2, v3", lambda a, b, c: min(max(signed(a), signed(b)), signed(c)), NEWER),
    ("v_sad_u32 v4, v1, v2, v3", lambda a, b, c: abs(a - b) + c),
    ("v_bfe_u32 v4, v1, v2, v3", lambda a, b, c: a >> (b & 31) & (1 << (c & 31)) - 1),
    ("v_bfe_i32 v4, v1, v2, v3", lambda a, b, c: signed(signed(a) >> (b & 31), c & 31)),
    ("v_bfi_b32 v4, v1, v2, v3", lambda a, b, c: a & b | ~a & c),
    ("v_bfm_b32 v4, v1, v2", lambda a, b, c: (1 << (a & 31)) - 1 << (b & 31)),
    ("v_bfrev_b32 v4, v1", lambda a, b, c: int(f"{a:032b}"[::-1], 2)),
    ("v_bcnt_u32_b32 v4, v1, v2", lambda a, b, c: a.bit_count() + b),
    ("v_ffbl_b32 v4, v1", lambda a, b, c: first_one(a, range(32))),
    ("v_ffbh_u32 v4, v1", lambda a, b, c: first_one(a, range(31, -1, -1))),
    ("v_ffbh_i32 v4, v1", lambda a, b, c: first_one(~a if a >> 31 else a, range(31, -1, -1))),
    ("v_ashrrev_i32 v4, v1, v2", lambda a, b, c: signed(b) >> (a & 31)),
    ("v_ashrrev_i16 v4, v1, v2", lambda a, b, c: low_half(signed(b, 16) >> (a & 15))),
    ("v_lshl_add_u32 v4, v1, v2, v3", lambda a, b, c: (a << (b & 31)) + c),
    ("v_add_lshl_u32 v4, v1, v2, v3", lambda a, b, c: a + b << (c & 31)),
    ("v_xad_u32 v4, v1, v2, v3", lambda a, b, c: (a ^ b) + c),
    ("v_alignbit_b32 v4, v1, v2, v3", lambda a, b, c: (a << 32 | b) >> (c & 31)),
    ("v_alignbyte_b32 v4, v1, v2, v3", lambda a, b, c: (a << 32 | b) >> 8 * (c & 3)),
    (
        "v_and_b32 v5, 0x0f0f0f0f, v3\nv_perm_b32 v4, v1, v2, v5",
        lambda a, b, c: sum(permuted_byte(a << 32 | b, c >> at & 15) << at for at in range(0, 32, 8)),
    ),
    ("v_ashrrev_i64 v[4:5], v1, v[2:3]", lambda a, b, c: signed(c << 32 | b, 64) >> (a & 63)),
    ("v_mad_i64_i32 v[3:4], null, v1, v2, v[1:2]", lambda a, b, c: signed(a) * signed(b) + (b << 32 | a) >> 32),
    ("v_add_co_u32 v5, VCC, v1, v2\nv_add_co_ci_u32 v4, VCC, v3, v3, VCC", lambda a, b, c: 2 * c + (a + b >> 32)),
    ("v_sub_co_u32 v5, VCC, v1, v2\nv_subrev_co_ci_u32 v4, VCC, v1, v3, VCC", lambda a, b, c: c - a - (b > a)),
]

FLOATS = [
    (DIVISION, lambda a, b, c: quotient(a, b)),
    (
        "v_minimummaximum_f32 v4, |v1|, |v2|, |v3|",
        lambda a, b, c: bits32(np.maximum(np.minimum(abs(f32(a)), abs(f32(b))), abs(f32(c)))),
        RDNA4,
    ),
    ("v_subrev_f32 v4, -v1, |v2|", lambda a, b, c: bits32(abs(f32(b)) + f32(a))),
    ("v_mul_f32 v4, v1, v2 clamp", lambda a, b, c: bits32(min(p, 1) if (p := f32(bits32(f32(a) * f32(b)))) > 0 else 0)),
    ("v_fmac_f32 v4, v1, v2", lambda a, b, c: bits32(f32(a) * f32(b) + f32(OLD))),
    ("v_fmamk_f32 v4, v1, 0x40490fdb, v2", lambda a, b, c: bits32(f32(a) * f32(0x40490FDB) + f32(b))),
    ("v_mul_legacy_f32 v4, v1, v2", lambda a, b, c: bits32(f32(a) * f32(b) if f32(a) and f32(b) else 0)),
    ("v_min_f32 v4, v1, v2", lambda a, b, c: bits32(extreme(min, f32(a), f32(b)))),
    ("v_max3_f32 v4, v1, v2, v3", lambda a, b, c: bits32(extreme(max, f32(a), f32(b), f32(c)))),
    ("v_med3_f32 v4, |v1|, |v2|, |v3|", lambda a, b, c: bits32(median(abs(f32(a)), abs(f32(b)), abs(f32(c))))),
    ("v_rndne_f32 v4, v1", lambda a, b, c: bits32(np.rint(f32(a)))),
    ("v_floor_f32 v4, v1", lambda a, b, c: bits32(np.floor(f32(a)))),
    ("v_ldexp_f32 v4, v1, v2", lambda a, b, c: bits32(f32(a) * 2.0 ** clamp(signed(b), -400, 400))),
    ("v_frexp_exp_i32_f32 v4, v1", lambda a, b, c: math.frexp(f32(a))[1]),
    ("v_cvt_f32_u32 v4, v1", lambda a, b, c: bits32(a)),
    ("v_cvt_f32_ubyte2 v4, v1", lambda a, b, c: bits32(a >> 16 & 255)),
    ("v_cvt_i32_f32 v4, v1", lambda a, b, c: to_integer(f32(a), -(2**31), 2**31 - 1)),
    ("v_cvt_u32_f32 v4, v1", lambda a, b, c: to_integer(f32(a), 0, MASK)),
    ("v_cvt_f32_f16 v4, -v1", lambda a, b, c: bits32(-f16(a))),
    (choice("v_cmp_nge_f32 VCC, v1, v2"), lambda a, b, c: not f32(a) >= f32(b)),
    (choice("v_cmp_lg_f16 VCC, v1, v2"), lambda a, b, c: f16(a) < f16(b) or f16(a) > f16(b)),
    (choice("v_cmp_class_f32 VCC, v1, v2"), lambda a, b, c: b >> class_of(a) & 1),
    (choice("v_cmp_lt_i64 VCC, v[1:2], v[2:3]"), lambda a, b, c: signed(b << 32 | a, 64) < signed(c << 32 | b, 64)),
    (
        "v_fma_mix_f32 v4, v1, -v2, |v3| op_sel:[1,0,0] op_sel_hi:[1,1,0]",
        lambda a, b, c: bits32(f16(a >> 16) * -f16(b) + abs(f32(c))),
    ),
    ("v_dot2_f32_f16 v4, v1, v2, v3", dot_of_halves),
    ("v_dot2c_f32_f16 v4, v1, v2", lambda a, b, c: dot_of_halves(a, b, OLD), RDNA2),
    ("v_dot2acc_f32_f16 v4, v1, v2", lambda a, b, c: dot_of_halves(a, b, OLD), RDNA3),
    ("v_fmac_legacy_f32 v4, v1, v2", lambda a, b, c: legacy_fma(a, b, OLD), RDNA2),
    ("v_fmac_dx9_zero_f32 v4, v1, v2", lambda a, b, c: legacy_fma(a, b, OLD), RDNA3),
    (
        "v_cvt_f32_f16_sdwa v4, -v1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1",
        lambda a, b, c: bits32(-f16(a >> 16)),
        RDNA2,
    ),
]

HALVES = [
    ("v_cvt_f16_f32 v4, v1", lambda a, b, c: low_half(bits16(f32(a)))),
    ("v_mul_f16 v4, 0.5, v1", lambda a, b, c: low_half(bits16(f16(a) / 2))),
    ("v_cvt_pkrtz_f16_f32 v4, v1, v2", lambda a, b, c: pair(bits16_towards_zero(f32(a)), bits16_towards_zero(f32(b)))),
    ("v_pack_b32_f16 v4, v1, -v2 op_sel:[1,0,0]", lambda a, b, c: pair(bits16(f16(a >> 16)), bits16(-f16(b)))),
    (
        "v_mov_b32 v4, v1\nv_pk_mul_f16 v4, v4, v2 op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[0,1]",
        lambda a, b, c: pair(bits16(f16(a >> 16) * f16(b)), bits16(f16(a) * -f16(b >> 16))),
    ),
    ("v_fma_mixhi_f16 v4, v1, 1.0, -0.5", lambda a, b, c: pair(OLD, bits16(f32(bits32(f32(a) - 0.5))))),
]

PACKED = [
    (
        "v_pk_sub_u16 v4, v1, v2 clamp",
        lambda a, b, c: pair(*(max((a >> s & 65535) - (b >> s & 65535), 0) for s in (0, 16))),
    ),
    ("v_pk_lshrrev_b16 v4, v1, v2", lambda a, b, c: pair((b & 0xFFFF) >> (a & 15), b >> 16 >> (a >> 16 & 15))),
    ("v_cvt_pk_i16_i32 v4, v1, v2", lambda a, b, c: pair(*(clamp(signed(x), -32768, 32767) for x in (a, b)))),
    ("v_dot4_u32_u8 v4, v1, v2, v3 clamp", lambda a, b, c: min(dot(a, b, 8, (0, 0)) + c, MASK)),
    ("v_dot4c_i32_i8 v4, v1, v2", lambda a, b, c: dot(a, b, 8, (1, 1)) + OLD, RDNA2),
    ("v_dot4_i32_i8 v4, v1, v2, v3", lambda a, b, c: dot(a, b, 8, (1, 1)) + c, RDNA2),
    ("v_dot8_i32_i4 v4, v1, v2, v3", lambda a, b, c: dot(a, b, 4, (1, 1)) + c, RDNA2),
    ("v_dot8_u32_u4 v4, v1, v2, v3", lambda a, b, c: dot(a, b, 4, (0, 0)) + c),
    ("v_dot2_u32_u16 v4, v1, v2, v3", lambda a, b, c: dot(a, b, 16, (0, 0)) + c, RDNA2),
    ("v_dot2_i32_i16 v4, v1, v2, v3", lambda a, b, c: dot(a, b, 16, (1, 1)) + c, RDNA2),
    ("v_dot4_i32_iu8 v4, v1, v2, v3 neg_lo:[0,1,0]", lambda a, b, c: dot(a, b, 8, (0, 1)) + c, NEWER),
    ("v_dot8_i32_iu4 v4, v1, v2, v3 neg_lo:[1,0,0]", lambda a, b, c: dot(a, b, 4, (1, 0)) + c, NEWER),
    (
        "v_add_nc_u32_sdwa v4, sext(v1), v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_2 src1_sel:WORD_1",
        lambda a, b, c: signed(signed(a >> 16, 8) + (b >> 16), 8) << 8,
        RDNA2,
    ),
    (
        "v_xor_b32_sdwa v4, v1, v2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3 src1_sel:BYTE_0",
        lambda a, b, c: OLD & 0xFF00FFFF | (a >> 24 ^ b & 0xFF) << 16,
        RDNA2,
    ),
    (
        "v_or_b32_sdwa v4, v1, sext(v2) dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:WORD_0 src1_sel:BYTE_1",
        lambda a, b, c: (a & 0xFFFF | signed(b >> 8, 8)) << 16,
        RDNA2,
    ),
]


def tested(value):
    return value, value & MASK != 0


def overflowing(value):
    return value, value != signed(value)


def constant_comparison(name, holds, kind):
    """The constant has 16 bits, and a sign only in the signed forms. The source is made to lie on either side of it."""
    constant = -16 if kind == "i" else 0xFFF0
    text = f"s_and_b32 s12, s10, 0x80000003\ns_add_u32 s12, s12, {constant - 1}\ns_cmpk_{name}_{kind}32 s12, 0xfff0"

    def formula(a, b):
        source = (a & 0x80000003) + constant - 1 & MASK
        return source, holds(signed(source) if kind == "i" else source, constant)

    return text, formula, OLDER


COMPARISONS = {"lg": operator.ne} | {name: getattr(operator, name) for name in ("eq", "gt", "ge", "lt", "le")}

# Each gives the result and SCC.
SCALARS = [
    ("s_mov_b32 m0, 1\ns_movrels_b32 s12, s10", lambda a, b: (b, True)),
    ("s_mov_b32 m0, 1\ns_movreld_b32 s11, s10", lambda a, b: (a, True)),
    ("s_addc_u32 s12, s10, s11", lambda a, b: (a + b + 1, a + b + 1 > MASK)),
    ("s_subb_u32 s12, s10, s11", lambda a, b: (a - b - 1, b + 1 > a)),
    ("s_add_i32 s12, s10, s11", lambda a, b: overflowing(signed(a) + signed(b))),
    ("s_sub_i32 s12, s10, s11", lambda a, b: overflowing(signed(a) - signed(b))),
    ("s_mov_b32 s12, s10\ns_addk_i32 s12, 0xfff0", lambda a, b: overflowing(signed(a) - 16)),
    ("s_lshl3_add_u32 s12, s10, s11", lambda a, b: (8 * a + b, 8 * a + b > MASK)),
    ("s_absdiff_i32 s12, s10, s11", lambda a, b: tested(abs(signed(a - b)))),
    ("s_min_i32 s12, s10, s11", lambda a, b: (min(signed(a), signed(b)), signed(a) < signed(b))),
    ("s_max_u32 s12, s10, s11", lambda a, b: (max(a, b), a >= b)),
    ("s_mul_hi_i32 s12, s10, s11", lambda a, b: (signed(a) * signed(b) >> 32, True)),
    ("s_andn2_b32 s12, s10, s11", lambda a, b: tested(a & ~b)),
    ("s_orn2_b32 s12, s10, s11", lambda a, b: tested(a | ~b)),
    ("s_ashr_i32 s12, s10, s11", lambda a, b: tested(signed(a) >> (b & 31))),
    ("s_bfe_u32 s12, s10, s11", lambda a, b: tested(a >> (b & 31) & (1 << (b >> 16 & 127)) - 1)),
    ("s_bfe_i32 s12, s10, s11", lambda a, b: tested(signed(signed(a) >> (b & 31), b >> 16 & 127))),
    ("s_bcnt1_i32_b64 s12, s[10:11]", lambda a, b: tested(a.bit_count() + b.bit_count())),
    ("s_ff1_i32_b64 s12, s[10:11]", lambda a, b: (first_one(b << 32 | a, range(64)), True)),
    ("s_wqm_b32 s12, s10", lambda a, b: tested(sum(15 << at for at in range(0, 32, 4) if a >> at & 15))),
    ("s_pack_lh_b32_b16 s12, s10, s11", lambda a, b: (pair(a, b >> 16), True)),
    ("s_mov_b32 s12, s11\ns_bitset0_b32 s12, s10", lambda a, b: (b & ~(1 << (a & 31)), True)),
    *(constant_comparison(name, holds, kind) for name, holds in COMPARISONS.items() for kind in "iu"),
    ("s_mul_u64 s[12:13], s[10:11], s[10:11]", lambda a, b: (a * a, True), RDNA4),
]

# Each gives the lane from which a lane gets v1, or None if it keeps OLD.
SHUFFLES = [
    ("v_mov_b32 v4, v1 quad_perm:[3,0,0,1]", lambda lane, size: lane & ~3 | (3, 0, 0, 1)[lane & 3]),
    ("v_mov_b32 v4, v1 row_shr:3", lambda lane, size: lane - 3 if lane % 16 >= 3 else None),
    ("v_mov_b32 v4, v1 row_shl:1 bank_mask:5", lambda lane, size: lane + 1 if lane // 4 % 2 == 0 else None),
    (
        "v_mov_b32 v4, v1 row_ror:5 row_mask:6",
        lambda lane, size: lane & 48 | lane - 5 & 15 if 16 <= lane < 48 else None,
    ),
    ("v_mov_b32 v4, v1 row_xmask:9", lambda lane, size: lane ^ 9),
    ("v_mov_b32 v4, v1 dpp8:[7,7,1,0,2,5,4,3]", lambda lane, size: lane & ~7 | (7, 7, 1, 0, 2, 5, 4, 3)[lane & 7]),
    ("v_permlanex16_b32 v4, v1, 0x21, 0", lambda lane, size: (lane & 48 ^ 16) + {0: 1, 1: 2}.get(lane & 15, 0)),
    ("v_permlane64_b32 v4, v1", lambda lane, size: lane ^ 32 if size == 64 else None, NEWER),
    ("ds_swizzle_b32 v4, v1 offset:0x4c3b", lambda lane, size: lane & 32 | (lane & 0x1B | 1) ^ 0x13),
    ("ds_bpermute_b32 v4, v0, v1 offset:140", lambda lane, size: lane & 32 | lane + 35 & 31, OLDER),
    ("ds_bpermute_b32 v4, v0, v1 offset:140", lambda lane, size: (lane + 35) % size, RDNA4),
]
