//! CSV and ZIP readers that share no code with the writers.

use std::collections::BTreeMap;
use std::io::Read;

/// The content of each file, by name.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Parses RFC 4180 in UTF-8, and panics on any deviation.
pub fn read_csv(bytes: &[u8]) -> Vec<Vec<String>> {
    let (mut rest, mut records, mut record) = (str::from_utf8(bytes).unwrap(), vec![], vec![]);
    while !rest.is_empty() {
        let mut cell = String::new();
        if rest.starts_with('"') {
            // An escaped quote ends one quoted segment and starts the next.
            while let Some(quoted) = rest.strip_prefix('"') {
                let (segment, after) = quoted.split_once('"').expect("a closing quote");
                cell.extend([segment, if after.starts_with('"') { "\"" } else { "" }]);
                rest = after;
            }
        } else {
            let (text, after) = rest.split_at(rest.find([',', '"', '\r', '\n']).unwrap());
            (cell, rest) = (text.into(), after);
        }
        record.push(cell);
        rest = rest.strip_prefix(',').unwrap_or_else(|| {
            records.push(std::mem::take(&mut record));
            rest.strip_prefix("\r\n").expect("a comma or CRLF after a cell")
        });
    }
    assert!(record.is_empty() && records.iter().all(|it: &Vec<_>| it.len() == records[0].len()));
    records
}

/// Unpacks an uncompressed archive, and verifies its checksums.
pub fn read_zip(bytes: &[u8]) -> Files {
    let archive = rawzip::ZipArchive::from_slice(bytes).unwrap();
    let mut files = Files::new();
    for header in archive.entries().map(Result::unwrap) {
        let (entry, mut content) = (archive.get_entry(header.wayfinder()).unwrap(), Vec::new());
        entry.verifying_reader(entry.data()).read_to_end(&mut content).unwrap();
        let name = String::from_utf8(header.file_path().as_ref().to_vec()).unwrap();
        assert!(files.insert(name, content).is_none());
    }
    files
}
