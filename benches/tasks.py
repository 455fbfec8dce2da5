"""The Roe flux and the robot arm of `tests/support/tasks.rs`, for JAX."""

from typing import Any

import jax.numpy as jnp

ROE_POINT = [0.9, 1.8, 1.1, 1.2, 3.3, 2.9]
ROBOT_POINT = [0.3, -0.5, 0.9, 0.7, -1.1, 0.4]


def roe_flux(r_l: Any, m_l: Any, e_l: Any, r_r: Any, m_r: Any, e_r: Any) -> tuple[Any, ...]:
    def state(r: Any, m: Any, e: Any) -> tuple[Any, ...]:
        u, p = m / r, -0.5 * (e - 0.5 * m**2 / r)
        return u, p, (e + p) / r, p + m * u, u * (p + e)

    (u_l, p_l, h_l, mom_l, eng_l), (u_r, p_r, h_r, mom_r, eng_r) = state(r_l, m_l, e_l), state(r_r, m_r, e_r)
    root_l, root_r, r_avg = jnp.sqrt(r_l), jnp.sqrt(r_r), jnp.sqrt(r_l * r_r)
    u, h = (root_l * u_l + root_r * u_r) / (root_l + root_r), (root_l * h_l + root_r * h_r) / (root_l + root_r)
    a_sq = -0.5 * (h - 0.5 * u**2)
    a, jump_p, jump_u = jnp.sqrt(a_sq), p_r - p_l, u_r - u_l
    k = 0.5 * r_avg / a
    wave1 = (r_r - r_l - jump_p / a_sq) * abs(u)
    wave2, wave3 = k * (jump_u + jump_p / (a * r_avg)) * abs(u + a), k * (jump_u - jump_p / (a * r_avg)) * abs(u)
    return (
        0.5 * (m_l + m_r - (wave1 + wave2 - wave3)),
        0.5 * (mom_l + mom_r - (wave1 * u + wave2 * (u + a) - wave3 * (u - a))),
        0.5 * (eng_l + eng_r - (wave1 * 0.5 * u**2 + wave2 * (h + u * a) - wave3 * (h - u * a))),
    )


def robot_arm(*joints: Any) -> tuple[Any, ...]:
    (c1, c2, c3, c4, c5, c6), (s1, s2, s3, s4, s5, s6) = map(jnp.cos, joints), map(jnp.sin, joints)
    c23, s23 = c2 * c3 - s2 * s3, c2 * s3 + s2 * c3
    dir_x = s5 * (c1 * c23 * c4 + s1 * s4) + c1 * s23 * c5
    dir_y = s5 * (s1 * c23 * c4 - c1 * s4) + s1 * s23 * c5
    dir_z = s23 * c4 * s5 - c23 * c5
    tilt, arm = c23 * s5 + s23 * c4 * c5, 175 + 890 * c2 + 50 * c23 + 1035 * s23
    return (
        185 * dir_x + c1 * arm,
        185 * (s5 * (s1 * c23 * c4 + c1 * s4) + s1 * s23 * c5) + s1 * arm,
        890 * s2 + 575 + 50 * s23 - 1035 * c23 + 185 * dir_z,
        jnp.arctan2(dir_y, dir_x),
        jnp.arctan2(jnp.sqrt(1 - dir_z**2), dir_z),
        jnp.arctan2(-s6 * tilt - s23 * s4 * c6, -(c6 * tilt - s23 * s4 * s6)),
    )
