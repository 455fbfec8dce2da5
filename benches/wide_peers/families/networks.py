"""Tensor networks."""

from ..forms import EAGER, Array, Library, program


@program()
def effective_hamiltonian(m: Library, site: Array, left: Array, operator: Array, right: Array) -> Array:
    # NumPy's own order allows no intermediate that is larger than an operand.
    applied = m.einsum("cvsb,vwts->ctwb", m.einsum("cva,asb->cvsb", left, site), operator)
    return m.einsum("ctwb,dwb->ctd", applied, right)


# torch.compile generates no code for complex numbers.
@program((*EAGER, "jax.jit"))
def two_qubit_gate(m: Library, state: Array, gate: Array) -> Array:
    return m.einsum("cdab,nambr->ncmdr", gate, state)


@program()
def khatri_rao_product(m: Library, x: Array, a: Array, c: Array) -> Array:
    return ((x.reshape(-1, len(c)) @ c).reshape(len(a), -1, 18) * a[:, None]).sum(0)
