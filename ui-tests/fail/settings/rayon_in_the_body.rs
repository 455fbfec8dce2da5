use dimprec::prelude::*;
pub use rayon::prelude::*;

fn doubled(x: &Tensor) -> Result<Tensor> {
    dims!(x * 2)
}

pub fn iterators(xs: &mut [Tensor]) {
    prec!(chop = fp16 => {
        xs.par_iter().for_each(|x| drop(doubled(x)));
        xs.par_iter_mut().for_each(|x| drop(doubled(x)));
        xs.par_chunks_exact(2).for_each(|pair| drop(doubled(&pair[0])));
        xs.iter().par_bridge().for_each(|x| drop(doubled(x)));
        (0..2).into_par_iter().for_each(|n| drop(doubled(&xs[n])));
    });
}

pub fn tasks(x: &Tensor, pool: &rayon::ThreadPool) {
    prec!(chop = fp16 => {
        rayon::join(|| doubled(x), || doubled(x));
        rayon::scope(|scope| scope.spawn(|_| drop(doubled(x))));
        rayon::spawn(|| drop(Tensor::rand(2)));
        pool.install(|| doubled(x));
        pool.scope(|scope| scope.spawn(|_| drop(doubled(x))));
    });
}

fn main() {}
