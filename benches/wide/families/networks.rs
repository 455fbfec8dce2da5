//! Tensor networks.

use dimprec::prelude::*;

use crate::input::{normal, weights};
use crate::program::{Program, family};

family! {
    Open effective_hamiltonian [22, 110],
    Open two_qubit_gate [50, 2700],
    HeldBack khatri_rao_product [45, 170],
}

/// The product that DMRG repeats: two environments and an operator, on one site of a matrix product state.
fn effective_hamiltonian(bond: usize) -> Program {
    let inputs = [normal([bond, 3, bond]), normal([bond, 5, bond]), weights([5, 5, 3, 3], 15), normal([bond, 5, bond])];
    Program::new(inputs.map(|input| input.of(DType::F64)), |[site, left, operator, right]| {
        expr!(|a, b, c, d, s, t, v, w| {
            (left[c, v, a] * site[a, s, b] * operator[v, w, t, s] * right[d, w, b]).sum((a, b, s, v, w)).order(c, t, d)
        })
    })
    .of_degree(3)
}

/// A gate on two qubits that lie apart, in a batch of states of eight qubits.
fn two_qubit_gate(states: usize) -> Program {
    let inputs = [normal([states, 2, 8, 2, 8]), weights([2, 2, 2, 2], 4)];
    Program::new(
        inputs.map(|input| input.of(DType::C64)),
        |[state, gate]| expr!(|n, a, m, b, r, c, d| (gate[c, d, a, b] * state[n, a, m, b, r]).sum((a, b)).order(n, c, m, d, r)),
    )
}

/// The step that dominates a CP decomposition.
fn khatri_rao_product(side: usize) -> Program {
    Program::new(
        [normal([side; 3]), normal([side, 18]), normal([side, 18])],
        |[x, a, c]| expr!(|i, j, k, r| (x[i, j, k] * a[i, r] * c[k, r]).sum((i, k)).order(j, r)),
    )
    .of_degree(3)
}
