//! The `export` subcommand, and the options that `check` shares with it.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use laurels::BoxError;
use laurels::fluent::Translations;
use laurels::tools::{Export, ExportError, ExportFormat, Report, check_translations};

use crate::CommandOutput;

#[derive(Args)]
pub struct ExportArgs {
    /// Definition files, exported as one list
    #[arg(required = true, value_name = "DEFINITIONS")]
    files: Vec<PathBuf>,
    /// The store to export for, or json for the expanded list
    #[arg(long)]
    format: Store,
    /// The directory to write into
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    assets: AssetArgs,
}

#[derive(Args)]
pub struct AssetArgs {
    /// Fluent translations: DIR/<language>.ftl or DIR/<language>/*.ftl
    #[arg(long, value_name = "DIR")]
    locales: Option<PathBuf>,
    /// The language that must have every text, and the store's default language
    #[arg(long, value_name = "TAG", default_value = "en")]
    fallback_language: String,
    /// The directory that icons are relative to [default: that of the first definition file]
    #[arg(long, value_name = "DIR")]
    icons: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Store {
    Steam,
    Epic,
    GooglePlay,
    Json,
}

impl AssetArgs {
    /// Checks `files` against `store` and the translations. Returns `None` if neither is given.
    pub fn check(&self, files: &[PathBuf], store: Option<Store>) -> Option<Report> {
        match store {
            Some(store) => Some(self.create_export(files, store).check()),
            None => Some(check_translations(files, &self.load_translations()?)),
        }
    }

    fn load_translations(&self) -> Option<Translations> {
        Some(Translations::load(self.locales.as_ref()?, &self.fallback_language))
    }

    fn create_export(&self, files: &[PathBuf], store: Store) -> Export {
        let format = match store {
            Store::Steam => ExportFormat::Steam,
            Store::Epic => ExportFormat::Epic,
            Store::GooglePlay => ExportFormat::GooglePlay,
            Store::Json => ExportFormat::Json,
        };
        let mut export = Export::new(files, format).language(&self.fallback_language);
        if let Some(directory) = &self.icons {
            export = export.icons(directory);
        }
        if let Some(translations) = self.load_translations() {
            export = export.translations(&translations);
        }
        export
    }
}

pub fn run_export(
    ExportArgs { files, format, output, assets }: &ExportArgs,
) -> Result<CommandOutput, BoxError> {
    match assets.create_export(files, *format).write(output) {
        Ok(exported) => Ok(CommandOutput { text: exported.to_string(), is_success: true }),
        Err(ExportError::Refused(report)) => {
            Ok(CommandOutput { text: format!("{report}nothing was written\n"), is_success: false })
        }
        Err(error) => Err(error.into()),
    }
}
