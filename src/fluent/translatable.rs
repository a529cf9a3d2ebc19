//! The rows and events that have translatable texts.

use fluent_bundle::{FluentArgs, FluentValue};

use crate::{Argument, Entry, Row, StatEntry, StatRow, Unlocked};
use sealed::{Sealed, Texts};

/// The texts of a row or an unlock, in one language.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Translated {
    /// The title, or the id if there is none. Empty for a concealed achievement.
    pub title: String,
    /// The description that the row shows, which may be its `lockedDescription`. Empty if there is
    /// none.
    pub description: String,
}

/// What [`Translations::translate`](super::Translations::translate) accepts: a [`Row`], an
/// [`Entry`], a [`StatRow`], a [`StatEntry`] or an [`Unlocked`].
pub trait Translatable: Sealed {}

impl<T: Sealed> Translatable for T {}

mod sealed {
    pub trait Sealed {
        fn get_texts(&self) -> Texts<'_>;
    }

    #[derive(Debug)]
    pub struct Texts<'a> {
        pub title: Option<&'a str>,
        /// The untranslated text to show if there is no `title`.
        pub default_title: &'a str,
        pub description: Option<&'a str>,
        pub arguments: fluent_bundle::FluentArgs<'a>,
    }
}

impl<'a> Texts<'a> {
    fn from_entry(entry: Entry<'a>) -> Self {
        Self {
            title: entry.title,
            default_title: if entry.concealed { "" } else { entry.id },
            description: entry.description,
            arguments: convert_arguments(entry.arguments()),
        }
    }

    fn from_stat(stat: StatEntry<'a>) -> Self {
        Self {
            title: stat.definition.title.as_deref(),
            default_title: &stat.definition.id,
            description: stat.definition.description.as_deref(),
            arguments: convert_arguments(stat.arguments()),
        }
    }
}

impl Sealed for Entry<'_> {
    fn get_texts(&self) -> Texts<'_> {
        Texts::from_entry(*self)
    }
}

impl Sealed for Row {
    fn get_texts(&self) -> Texts<'_> {
        Texts::from_entry(self.entry())
    }
}

impl Sealed for StatEntry<'_> {
    fn get_texts(&self) -> Texts<'_> {
        Texts::from_stat(*self)
    }
}

impl Sealed for StatRow {
    fn get_texts(&self) -> Texts<'_> {
        Texts::from_stat(self.entry())
    }
}

impl Sealed for Unlocked {
    fn get_texts(&self) -> Texts<'_> {
        Texts {
            title: self.definition().and_then(|definition| definition.title.as_deref()),
            default_title: &self.achievement_id,
            description: self.definition().and_then(|definition| definition.description.as_deref()),
            arguments: convert_arguments(self.arguments()),
        }
    }
}

impl<T: Sealed> Sealed for &T {
    fn get_texts(&self) -> Texts<'_> {
        T::get_texts(self)
    }
}

/// Converts `arguments` for Fluent. Of two with the same name, the later one is kept.
pub(crate) fn convert_arguments<'a>(
    arguments: impl IntoIterator<Item = (&'a str, Argument<'a>)>,
) -> FluentArgs<'a> {
    let convert = |argument| match argument {
        Argument::Number(number) => FluentValue::from(number),
        Argument::String(text) => text.into(),
    };
    arguments.into_iter().map(|(name, argument)| (name, convert(argument))).collect()
}
