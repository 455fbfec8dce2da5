struct Mine;

impl dimprec::convert::ToChop for Mine {
    fn to_chop(&self) -> dimprec::Chop {
        dimprec::Format::FP16.into()
    }
}

fn main() {}
