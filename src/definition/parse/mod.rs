//! The loading pipeline: parses files, expands families, then decodes and validates each entry.

mod decoder;
mod family;
mod node;
mod source_map;

use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Deserializer, de};
use smol_str::SmolStr;

use super::model::grammar::resolve_alias;
use super::model::link_tiers;
use super::validate::{EntryValidator, RuleUsage, ValidationReport, validate_entries};
use super::{
    Definition, DefinitionError, Definitions, DiagnosticSubject, Family, Fault, FieldLocation,
    Pool, RawDiagnostic, RawDiagnostics, Rule, Stat, find_closest_match,
};
use crate::limits::DEFINITIONS_BYTES;
use crate::util::text;
use decoder::{EntryDecoder, Input};
use family::{Template, create_family};
use node::{JsonNode, NodeValue, SizeBudget, SyntaxError, format_size_error};
use source_map::{EntryOrigin, OriginKind, SourceMap};

/// The contents of one or more files, with their families expanded.
#[derive(Default)]
pub(crate) struct Documents {
    pub stats: Vec<Stat>,
    pub definitions: Vec<Definition>,
    pub pools: Vec<Pool>,
    pub sources: SourceMap,
    /// The errors from decoding.
    diagnostics: RawDiagnostics,
}

/// The list of a file that an entry is in.
#[derive(Clone, Copy)]
enum Section {
    Stats,
    Achievements,
}

impl Documents {
    pub fn from_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut documents = Self::default();
        for path in paths {
            documents.add_file(path.as_ref());
        }
        documents
    }

    /// Wraps definitions that have no source text, so their faults have no position.
    pub fn from_definitions(definitions: Definitions) -> Self {
        let mut documents = Self::default();
        documents.sources.add_file(None);
        let null_node = Rc::new(JsonNode { offset: 0, value: NodeValue::Null });
        let (stats, definitions, pools) = definitions.into_parts();
        for pool in pools {
            documents.add_pool(pool, &null_node);
        }
        for stat in stats {
            documents.add_stat(stat, EntryOrigin::new(&null_node, OriginKind::Literal));
        }
        for definition in definitions {
            documents.add_definition(definition, EntryOrigin::new(&null_node, OriginKind::Literal));
        }
        documents
    }

    pub fn to_definitions(&self) -> Definitions {
        Definitions::new(self.stats.clone(), self.definitions.clone())
            .with_pools(self.pools.clone())
    }

    fn add_file(&mut self, path: &Path) {
        let file = Some(path.display().to_string());
        match text::read_up_to(path, DEFINITIONS_BYTES) {
            Ok(bytes) => self.add_bytes(file, &bytes),
            Err(error) => {
                self.sources.add_file(file);
                self.sources.reject_file(None, format!("cannot be read: {error}"));
            }
        }
    }

    pub fn add_bytes(&mut self, file: Option<String>, bytes: &[u8]) {
        self.sources.add_file(file);
        if bytes.len() > DEFINITIONS_BYTES {
            return self.sources.reject_file(None, format_size_error());
        }
        let Some(text) = text::decode(bytes) else {
            let message = "is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8";
            return self.sources.reject_file(None, message.into());
        };
        let budget = SizeBudget::default();
        if let Err((message, offset)) =
            JsonNode::parse(&text, &budget).and_then(|root| self.add_root(root, &budget))
        {
            self.sources.reject_file(Some(offset), message);
        }
        self.sources.set_text(text.into_owned());
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut documents = Self::default();
        documents.sources.add_file(None);
        let budget = SizeBudget::default();
        let root = JsonNode::deserialize(deserializer, &budget)?;
        if let Err((message, _)) = documents.add_root(root, &budget) {
            documents.sources.reject_file(None, message);
        }
        Ok(documents)
    }

    fn add_root(&mut self, root: JsonNode, budget: &SizeBudget) -> Result<(), SyntaxError> {
        let offset = root.offset;
        let Pack { stats, achievements, pools } =
            Pack::from_root(root).map_err(|message| (message, offset))?;
        let count = |nodes: &[JsonNode]| nodes.iter().map(Template::count_entries).sum::<usize>();
        let (stat_count, achievement_count) = (count(&stats), count(&achievements));
        budget
            .charge_entries(stat_count + achievement_count + pools.len())
            .map_err(|limit| (limit, offset))?;
        // A `Definition` is large, and reallocation would briefly hold two copies of the list.
        self.stats.reserve(stat_count);
        self.definitions.reserve(achievement_count);
        for node in pools.into_iter().map(Rc::new) {
            let subject = DiagnosticSubject::Pool(self.pools.len());
            let pool =
                EntryDecoder { subject, diagnostics: &mut self.diagnostics }.decode_pool(&node);
            self.add_pool(pool, &node);
        }
        for (section, nodes) in [(Section::Stats, stats), (Section::Achievements, achievements)] {
            for node in nodes.into_iter().map(Rc::new) {
                if Template::is_family(&node) {
                    self.add_family(section, &node, budget).map_err(|limit| {
                        (format!("with the copies of this family, the file {limit}"), node.offset)
                    })?;
                } else {
                    self.add_entry(
                        section,
                        &node,
                        EntryOrigin::new(&node, OriginKind::Literal),
                        None,
                    );
                }
            }
        }
        Ok(())
    }

    /// Decodes and adds an entry. `family` applies unless the entry has its own.
    fn add_entry(
        &mut self,
        section: Section,
        node: &JsonNode,
        origin: EntryOrigin,
        family: Option<Box<Family>>,
    ) {
        let mut decoder = self.create_decoder(section);
        match section {
            Section::Stats => {
                let mut stat = decoder.decode_stat(node);
                stat.family = stat.family.or(family);
                self.add_stat(stat, origin);
            }
            Section::Achievements => {
                let mut definition = decoder.decode_definition(node);
                definition.family = definition.family.or(family);
                self.add_definition(definition, origin);
            }
        }
    }

    /// Adds an entry for each row of a family. The error names the exceeded limit.
    fn add_family(
        &mut self,
        section: Section,
        node: &Rc<JsonNode>,
        budget: &SizeBudget,
    ) -> Result<(), String> {
        let id_template = node.member("id").and_then(JsonNode::as_str).unwrap_or_default();
        let Some(template) = Template::decode(node, &mut self.create_decoder(section)) else {
            // Diagnostics refer to an entry by index, so add an empty entry for the invalid family.
            let origin = EntryOrigin::new(node, OriginKind::Literal);
            match section {
                Section::Stats => self.add_stat(Stat::new(id_template, Rule::empty()), origin),
                Section::Achievements => self.add_definition(Definition::new(id_template), origin),
            }
            return Ok(());
        };
        let first = self.definitions.len();
        for (number, row) in (1..).zip(template.rows) {
            let origin = EntryOrigin::new(node, OriginKind::Row(number));
            let copy = template.instantiate(row, budget)?;
            self.add_entry(section, &copy, origin, Some(create_family(id_template, row)));
        }
        if template.is_tiered
            && let Some(stat) = link_tiers(id_template, &mut self.definitions[first..])
        {
            budget.charge_entries(1)?;
            self.add_stat(stat, EntryOrigin::new(node, OriginKind::SharedStat));
        }
        Ok(())
    }

    fn add_stat(&mut self, stat: Stat, origin: EntryOrigin) {
        self.stats.push(stat);
        self.sources.add_stat(origin);
    }

    fn add_definition(&mut self, definition: Definition, origin: EntryOrigin) {
        self.definitions.push(definition);
        self.sources.add_achievement(origin);
    }

    fn add_pool(&mut self, pool: Pool, node: &Rc<JsonNode>) {
        self.pools.push(pool);
        self.sources.add_pool(EntryOrigin::new(node, OriginKind::Literal));
    }

    /// Returns a decoder for the next entry of `section`.
    fn create_decoder(&mut self, section: Section) -> EntryDecoder<'_> {
        let subject = match section {
            Section::Stats => DiagnosticSubject::Stat(self.stats.len()),
            Section::Achievements => DiagnosticSubject::Achievement(self.definitions.len()),
        };
        EntryDecoder { subject, diagnostics: &mut self.diagnostics }
    }

    /// Validates all added entries as a self-contained list.
    pub fn validate(&mut self) -> Result<(), DefinitionError> {
        let ValidationReport { mut diagnostics, unresolved } = self.collect_diagnostics();
        diagnostics.append(unresolved);
        DefinitionError::from_faults(self.locate(diagnostics))
    }

    /// Validates all added entries, allowing references to undefined stats and pools. Returns the
    /// faults that those references cause if those are never registered.
    pub(super) fn validate_except_unresolved(&mut self) -> Result<Vec<Fault>, DefinitionError> {
        let ValidationReport { diagnostics, unresolved } = self.collect_diagnostics();
        DefinitionError::from_faults(self.locate(diagnostics))?;
        Ok(self.locate(unresolved))
    }

    /// Returns the diagnostics from decoding, followed by those from validation.
    fn collect_diagnostics(&mut self) -> ValidationReport {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        let ValidationReport { diagnostics: mut errors, mut unresolved } =
            validate_entries(&self.stats, &self.definitions, &self.pools, &());
        remove_cascading_errors(&diagnostics.items, &mut errors.items);
        remove_cascading_errors(&diagnostics.items, &mut unresolved.items);
        diagnostics.append(errors);
        ValidationReport { diagnostics, unresolved }
    }

    /// Converts `diagnostics` to faults with a file and a position, in source order.
    pub fn locate(&mut self, diagnostics: RawDiagnostics) -> Vec<Fault> {
        self.sources.locate(diagnostics, &self.stats, &self.definitions)
    }
}

/// Removes the validation `errors` that result from one of the decoding errors in `causes`.
fn remove_cascading_errors(causes: &[RawDiagnostic], errors: &mut Vec<RawDiagnostic>) {
    errors.retain(|diagnostic| {
        !causes.iter().any(|cause| {
            let (cause_steps, steps) = (&cause.steps.0, &diagnostic.steps.0);
            cause.subject == diagnostic.subject
                && (cause_steps.starts_with(steps) || steps.starts_with(cause_steps))
        })
    });
}

const EXPECTED_ROOT: &str =
    "expected a list of achievements, or an object with an \"achievements\" list";

/// The unexpanded entries of one file, which is a plain list or a content pack.
#[derive(Default)]
struct Pack {
    stats: Vec<JsonNode>,
    achievements: Vec<JsonNode>,
    pools: Vec<JsonNode>,
}

impl Pack {
    fn from_root(root: JsonNode) -> Result<Self, String> {
        let mut members = match root.value {
            NodeValue::Array(achievements) => return Ok(Self { achievements, ..Self::default() }),
            NodeValue::Object(members) => members,
            _ => return Err(format!("{EXPECTED_ROOT}, found {}", root.describe())),
        };
        let pools = take_list(&mut members, "achievementPools")?;
        let achievements = take_list(&mut members, "achievements")?;
        let keys = members.iter().map(|(key, _)| key.as_str());
        if let (None, Some(key)) = (&achievements, find_closest_match("achievements", keys)) {
            return Err(format!("{EXPECTED_ROOT}; rename {key:?}"));
        }
        let has_other_list = achievements.is_some() || pools.is_some();
        let has_stats = members.iter().any(|(key, node)| key == "stats" && is_stat_list(node));
        let stats = match has_stats || !has_other_list {
            true => take_list(&mut members, "stats")?.ok_or(EXPECTED_ROOT)?,
            false => Vec::new(),
        };
        let [achievements, pools] = [achievements, pools].map(Option::unwrap_or_default);
        Ok(Self { stats, achievements, pools })
    }
}

/// Returns `true` if `node` is an array with an item that has an `event`. Otherwise a content
/// pack's `stats` key is the game's own data.
fn is_stat_list(node: &JsonNode) -> bool {
    let NodeValue::Array(items) = &node.value else { return false };
    items.iter().any(|item| item.member("event").is_some())
}

fn take_list(
    members: &mut Vec<(SmolStr, JsonNode)>,
    name: &str,
) -> Result<Option<Vec<JsonNode>>, String> {
    let mut matches =
        members.extract_if(.., |(key, _)| resolve_alias(key) == name).map(|(_, node)| node);
    match (matches.next(), matches.next()) {
        (None, _) => Ok(None),
        (Some(_), Some(_)) => Err(format!("{name:?} is given twice; join the lists")),
        (Some(JsonNode { value: NodeValue::Array(nodes), .. }), None) => Ok(Some(nodes)),
        (Some(other), None) => Err(format!("{name:?} must be a list, not {}", other.describe())),
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_standalone(
            deserializer,
            |decoder, node| decoder.decode_definition(node),
            |validator, definition| validator.check_definition(definition),
            |fault, definition| fault.with_achievement_id(&definition.id),
        )
    }
}

impl<'de> Deserialize<'de> for Stat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_standalone(
            deserializer,
            |decoder, node| decoder.decode_stat(node),
            |validator, stat| validator.check_stat(stat),
            |fault, stat| fault.with_stat_id(&stat.id),
        )
    }
}

impl<'de> Deserialize<'de> for Pool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_standalone(
            deserializer,
            |decoder, node| decoder.decode_pool(node),
            |validator, pool| validator.check_pool(pool),
            |fault, _| fault,
        )
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_standalone(
            deserializer,
            |decoder, node| decoder.decode_rule(Input::root(node)),
            |validator, rule| {
                let has_stat_field = rule.iter_set_fields().any(|field| field.is_stat_only());
                let usage = if has_stat_field { RuleUsage::Stat } else { RuleUsage::Trigger };
                validator.check_root_rule(rule, &FieldLocation::ROOT, usage);
            },
            |fault, _| fault,
        )
    }
}

/// Deserialises and validates one value, such as a field of a game's own type. Checks that involve
/// other entries, such as id uniqueness, run at registration.
fn deserialize_standalone<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    decode: fn(&mut EntryDecoder<'_>, &JsonNode) -> T,
    validate: fn(&mut EntryValidator<'_>, &T),
    add_id: fn(Fault, &T) -> Fault,
) -> Result<T, D::Error> {
    let node = JsonNode::deserialize(deserializer, &SizeBudget::default())?;
    // A standalone value is in no list, so `subject` is never used as an index.
    let (subject, mut diagnostics) = (DiagnosticSubject::Achievement(0), RawDiagnostics::default());
    let value = decode(&mut EntryDecoder { subject, diagnostics: &mut diagnostics }, &node);
    if diagnostics.is_empty() {
        validate(&mut EntryValidator { subject, diagnostics: &mut diagnostics }, &value);
    }
    let into_fault = |diagnostic: RawDiagnostic| add_id(diagnostic.into_fault_without_id(), &value);
    let faults = diagnostics.into_faults(|items| items.into_iter().map(into_fault).collect());
    DefinitionError::from_faults(faults).map(|()| value).map_err(de::Error::custom)
}
