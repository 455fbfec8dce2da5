//! The region that a thread is in, and the recipes that look on.

use std::cell::RefCell;
use std::sync::Arc;

use super::recipe::Recipe;
use super::settings::Settings;
use super::survey::Survey;
use crate::dim::Dim;
use crate::site::Region;

/// The default is outside every region and recipe.
#[derive(Clone, Debug, Default)]
pub(super) struct Surroundings(Option<Arc<Place>>);

#[derive(Clone, Debug, Default)]
struct Place {
    /// The names, outermost first.
    path: Vec<Vec<char>>,
    region: Region,
    recipes: Vec<Recipe>,
    survey: Option<Arc<Survey>>,
}

thread_local! {
    static SURROUNDINGS: RefCell<Surroundings> = const { RefCell::new(Surroundings(None)) };
}

impl Surroundings {
    pub fn current() -> Self {
        SURROUNDINGS.try_with(|own| own.borrow().clone()).unwrap_or_default()
    }

    /// Makes these the thread's, and gives the ones before.
    pub fn install(self) -> Self {
        self.0.as_ref().map(|place| place.region).unwrap_or_default().install();
        SURROUNDINGS.try_with(|own| own.replace(self)).unwrap_or_default()
    }

    fn changed(self, change: impl FnOnce(&mut Place)) -> Self {
        let mut place = self.0.unwrap_or_default();
        change(Arc::make_mut(&mut place));
        Self(Some(place))
    }

    pub fn with(self, recipe: Option<Recipe>, survey: Option<Arc<Survey>>) -> Self {
        self.changed(|place| {
            place.recipes.extend(recipe);
            place.survey = survey.or(place.survey.take());
        })
    }

    /// Those inside the region `name`.
    pub fn entered(self, name: &str) -> Self {
        self.changed(|place| {
            place.path.push(name.chars().collect());
            let region = Region::new(&String::from_iter(place.path.join(&'/')));
            if let Some(survey) = &place.survey {
                survey.enter(place.region, region);
            }
            place.region = region;
        })
    }

    /// What the recipes set on entering this region, in order.
    pub fn settings(&self) -> impl Iterator<Item = &Settings> {
        self.0.iter().flat_map(|place| place.recipes.iter().flat_map(|recipe| recipe.settings_for(&place.path)))
    }
}

/// Tells any survey of an operation in `region` over these dims and positional axes.
pub(crate) fn count_work(region: Region, dims: &[Dim], shape: &[usize]) {
    if let Some(survey) = Surroundings::current().0.as_ref().and_then(|place| place.survey.as_ref()) {
        survey.count(region, dims, shape);
    }
}
