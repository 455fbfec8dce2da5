//! The functions of `jacobian-tasks.md`, operation for operation, since the costs depend on how they are written.

use dimprec::prelude::*;

pub use crate::propane::residuals as propane_combustion;

fn unpack<const N: usize>(inputs: &[Expr]) -> &[Expr; N] {
    inputs.try_into().unwrap()
}

pub fn roe_flux(inputs: &[Expr]) -> Vec<Expr> {
    let [r_l, m_l, e_l, r_r, m_r, e_r] = unpack(inputs);
    let state = |r: &Expr, m: &Expr, e: &Expr| {
        expr!({
            let u = m / r;
            let p = -0.5 * (e - 0.5 * m.square() / r);
            (u, p, (e + p) / r)
        })
    };
    let flux = |r: &Expr, m: &Expr, e: &Expr, p: Expr| {
        expr!({
            let w = m / r;
            (p + m * w, w * (p + e))
        })
    };
    let fluxes = expr!({
        let jump_r = r_r - r_l;
        let r_avg = (r_l * r_r).sqrt();
        let weight = r_l.sqrt() + r_r.sqrt();
        let (u_l, p_l, h_l) = state(r_l, m_l, e_l);
        let (u_r, p_r, h_r) = state(r_r, m_r, e_r);
        let (jump_p, jump_u) = (p_r - p_l, u_r - u_l);
        let u = (r_l.sqrt() * u_l + r_r.sqrt() * u_r) / weight;
        let h = (r_l.sqrt() * h_l + r_r.sqrt() * h_r) / weight;
        let u_sq = u.square();
        let a_sq = -0.5 * (h - 0.5 * u_sq);
        let a = a_sq.sqrt();
        let (speed2, speed1, speed3) = ((u + a).abs(), u.abs(), u.abs());
        let imped = a * r_avg;
        let wave1 = (jump_r - jump_p / a_sq) * speed1;
        let wave2 = (jump_u + jump_p / imped) * speed2;
        let wave3 = (jump_u - jump_p / imped) * speed3;
        let (mom_l, eng_l) = flux(r_l, m_l, e_l, p_l);
        let (mom_r, eng_r) = flux(r_r, m_r, e_r, p_r);
        let (sum_r, sum_m, sum_e) = (m_l + m_r, mom_l + mom_r, eng_l + eng_r);
        let k = 0.5 * r_avg / a;
        let diss_r = wave1 + k * wave2 - k * wave3;
        let diss_m = wave1 * u + k * wave2 * (u + a) - k * wave3 * (u - a);
        let diss_e = wave1 * 0.5 * u_sq + k * wave2 * (h + u * a) - k * wave3 * (h - u * a);
        (0.5 * (sum_r - diss_r), 0.5 * (sum_m - diss_m), 0.5 * (sum_e - diss_e))
    });
    <[Expr; 3]>::from(fluxes).into()
}

pub fn robot_arm(inputs: &[Expr]) -> Vec<Expr> {
    let [q1, q2, q3, q4, q5, q6] = unpack(inputs);
    let pose = expr!({
        let (c1, c2, c4, c5, c6) = (q1.cos(), q2.cos(), q4.cos(), q5.cos(), q6.cos());
        let c23 = q2.cos() * q3.cos() - q2.sin() * q3.sin();
        let (s1, s2, s4, s5, s6) = (q1.sin(), q2.sin(), q4.sin(), q5.sin(), q6.sin());
        let s23 = q2.cos() * q3.sin() + q2.sin() * q3.cos();
        let dir_x = s5 * (c1 * c23 * c4 + s1 * s4) + c1 * s23 * c5;
        let dir_y = s5 * (s1 * c23 * c4 - c1 * s4) + s1 * s23 * c5;
        let dir_z = s23 * c4 * s5 - c23 * c5;
        let norm_z = c6 * (c23 * s5 + s23 * c4 * c5) - s23 * s4 * s6;
        let side_z = -s6 * (c23 * s5 + s23 * c4 * c5) - s23 * s4 * c6;
        let alpha = dir_y.atan2(dir_x);
        let beta = (1 - dir_z.square()).sqrt().atan2(dir_z);
        let gamma = side_z.atan2(-norm_z);
        let x = 185 * (s5 * (c1 * c23 * c4 + s1 * s4) + c1 * s23 * c5) + c1 * (175 + 890 * c2 + 50 * c23 + 1035 * s23);
        let y = 185 * (s5 * (s1 * c23 * c4 + c1 * s4) + s1 * s23 * c5) + s1 * (175 + 890 * c2 + 50 * c23 + 1035 * s23);
        let z = 890 * s2 + 575 + 50 * s23 - 1035 * c23 + 185 * (s23 * c4 * s5 - c23 * c5);
        (x, y, z, alpha, beta, gamma)
    });
    <[Expr; 6]>::from(pose).into()
}

pub fn heart_dipole(inputs: &[Expr]) -> Vec<Expr> {
    let [a, b, c, d, t, u, v, w] = unpack(inputs);
    let cubic = |x: &Expr, y: &Expr| expr!(x * (x.square() - 3 * y.square()));
    let residuals = expr!({
        let (r1, r2) = (a + b - 1, c + d - 1);
        let r3 = t * a + u * b - v * c - w * d - 1;
        let r4 = v * a + w * b + t * c + u * d - 1;
        let (p, q) = (t.square() - v.square(), u.square() - w.square());
        let r5 = a * p - 2 * c * t * v + b * q - 2 * d * u * w - 1;
        let r6 = c * p - 2 * a * t * v + d * q - 2 * b * u * w - 1;
        let (t3, v3, u3, w3) = (cubic(t, v), cubic(v, t), cubic(u, w), cubic(w, u));
        (r1, r2, r3, r4, r5, r6, a * t3 + c * v3 + b * u3 + d * w3 - 1, c * t3 - a * v3 + d * u3 - b * w3 - 1)
    });
    <[Expr; 8]>::from(residuals).into()
}

pub fn mlp(inputs: &[Expr]) -> Vec<Expr> {
    let [x, target, first, b, second, c, gain, shift] = unpack(inputs);
    vec![expr!({
        let h = (first.matmul(x) + b).tanh();
        let mean = h.sum(0) / 8;
        let spread = (h - mean).square().sum(0) / 8;
        let z = (second.matmul((h - mean) / (spread + 1e-6).sqrt() * gain + shift) + c).tanh();
        let e = (z - z.max(0).frozen()).exp();
        -(target * (e / e.sum(0)).ln()).sum(0)
    })]
}

pub fn plain_mlp(inputs: &[Expr]) -> Vec<Expr> {
    let [x, target, first, b, second, c] = unpack(inputs);
    vec![expr!(0.5 * ((second.matmul((first.matmul(x) + b).tanh()) + c).tanh() - target).square().sum(0))]
}
