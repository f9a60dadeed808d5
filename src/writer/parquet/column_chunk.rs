//! Makes a column chunk of the pages that the device has encoded: their headers, and the chunk's metadata.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType, Type};
use parquet::bloom_filter::Sbbf;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::chunk_buffer::ChunkBuffer;
use super::codecs::compress;
use super::statistics::PageStatistics;
use crate::algorithms::encode::{ColumnFormat, EncodedColumn, EncodedPage};
use crate::device::kernels::PageEncoding;

/// A page's header takes no more than this.
const HEADER_BYTES: usize = 48;

pub struct ChunkWriter<'a> {
    pub leaf: ColumnDescPtr,
    pub format: &'a ColumnFormat,
    pub properties: &'a WriterProperties,
}

impl ChunkWriter<'_> {
    /// The bytes of the chunk, and its metadata, whose offsets count from their start.
    pub fn write(
        &self,
        column: EncodedColumn,
        buffer_for: impl FnOnce(usize) -> ChunkBuffer,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let EncodedColumn { dictionary, pages, bloom_filter } = column;
        let (properties, path) = (self.properties, self.leaf.path());
        let room = dictionary.iter().chain(&pages).map(|page| HEADER_BYTES + page.body.len()).sum();
        let mut bytes = TrackedWrite::new(buffer_for(room));
        let (mut writer, mut offsets) =
            (SerializedPageWriter::new(&mut bytes), OffsetIndexBuilder::new());
        let first = dictionary.as_ref().map(|page| writer.write_page(self.dictionary_page(page)?));
        let first = first.transpose()?.unwrap_or_default();
        let mut uncompressed_bytes = first.uncompressed_size;
        for page in &pages {
            let written = writer.write_page(self.data_page(page)?)?;
            uncompressed_bytes += written.uncompressed_size;
            offsets.append_row_count(page.rows as i64);
            offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            offsets.append_unencoded_byte_array_data_bytes(self.text_bytes([page]));
        }
        let bytes = bytes.into_inner()?.into_bytes();

        let rows = pages.iter().map(|page| page.rows).sum::<usize>();
        let counts = self.count_pages(dictionary.is_some(), &pages);
        let encodings = counts.iter().map(|it| it.encoding).chain([Encoding::RLE]).collect();
        let mut metadata = ColumnChunkMetaData::builder(self.leaf.clone())
            .set_compression(self.compression())
            .set_encodings(encodings)
            .set_page_encoding_stats(counts)
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_bytes as i64)
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(first.compressed_size as i64);
        let statistics =
            PageStatistics { leaf: &self.leaf, order: self.format.order, pages: &pages };
        if properties.statistics_enabled(path) != EnabledStatistics::None {
            metadata = metadata
                .set_statistics(statistics.of_chunk(properties.statistics_truncate_length()))
                .set_definition_level_histogram(statistics.level_histogram(&pages))
                .set_unencoded_byte_array_data_bytes(self.text_bytes(&pages));
        }
        let column_index = match properties.statistics_enabled(path) {
            EnabledStatistics::Page => {
                statistics.index(properties.column_index_truncate_length())?
            }
            _ => None,
        };
        let bloom_filter =
            bloom_filter.zip(properties.bloom_filter_properties(path)).map(|(bits, wanted)| {
                let mut filter = Sbbf::new(&bits);
                filter.fold_to_target_fpp(wanted.fpp());
                filter
            });
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata: metadata.build()?,
            bloom_filter,
            column_index,
            offset_index: Some(offsets.build()),
        };
        Ok((bytes, close))
    }

    fn dictionary_page(&self, page: &EncodedPage) -> Result<CompressedPage> {
        let (buf, num_values) = (self.body(page)?, page.values as u32);
        let header =
            Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        Ok(CompressedPage::new(header, page.uncompressed_bytes))
    }

    fn data_page(&self, page: &EncodedPage) -> Result<CompressedPage> {
        let (num_values, encoding) = (page.rows as u32, name_of(page.encoding));
        // A page of only nulls has no values to compress, and DuckDB fails on an empty LZ4 block.
        let has_only_levels = page.uncompressed_bytes == page.bare_bytes;
        let header = match self.properties.writer_version() {
            WriterVersion::PARQUET_1_0 => Page::DataPage {
                buf: self.body(page)?,
                num_values,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            },
            WriterVersion::PARQUET_2_0 => Page::DataPageV2 {
                buf: if has_only_levels {
                    page.body.slice(..page.bare_bytes)
                } else {
                    self.body(page)?
                },
                num_values,
                encoding,
                num_nulls: (page.rows - page.values) as u32,
                num_rows: num_values,
                def_levels_byte_len: page.bare_bytes as u32,
                rep_levels_byte_len: 0,
                is_compressed: !has_only_levels && self.compression() != Compression::UNCOMPRESSED,
                statistics: None,
            },
        };
        Ok(CompressedPage::new(header, page.uncompressed_bytes))
    }

    fn compression(&self) -> Compression {
        self.properties.compression(self.leaf.path())
    }

    /// The body of `page`, which is compressed here unless the device has done that.
    fn body(&self, page: &EncodedPage) -> Result<Bytes> {
        if self.format.codec.is_some() {
            return Ok(page.body.clone());
        }
        let (levels, rest) = page.body.split_at(page.bare_bytes);
        let mut body = levels.to_vec();
        compress(self.compression(), rest, &mut body).map(|()| body.into())
    }

    fn text_bytes<'p>(&self, pages: impl IntoIterator<Item = &'p EncodedPage>) -> Option<i64> {
        let total = pages.into_iter().map(|page| page.text_bytes as i64).sum();
        (self.leaf.physical_type() == Type::BYTE_ARRAY).then_some(total)
    }

    /// All data pages of a chunk have one encoding.
    fn count_pages(&self, has_dictionary: bool, pages: &[EncodedPage]) -> Vec<PageEncodingStats> {
        let page_type = match self.properties.writer_version() {
            WriterVersion::PARQUET_1_0 => PageType::DATA_PAGE,
            WriterVersion::PARQUET_2_0 => PageType::DATA_PAGE_V2,
        };
        let dictionary = PageEncodingStats {
            page_type: PageType::DICTIONARY_PAGE,
            encoding: Encoding::PLAIN,
            count: 1,
        };
        let data = PageEncodingStats {
            page_type,
            encoding: name_of(pages[0].encoding),
            count: pages.len() as i32,
        };
        has_dictionary.then_some(dictionary).into_iter().chain([data]).collect()
    }
}

fn name_of(encoding: PageEncoding) -> Encoding {
    match encoding {
        PageEncoding::Plain | PageEncoding::PlainBits => Encoding::PLAIN,
        PageEncoding::BitRuns => Encoding::RLE,
        PageEncoding::Dictionary => Encoding::RLE_DICTIONARY,
        PageEncoding::Split => Encoding::BYTE_STREAM_SPLIT,
        PageEncoding::Deltas => Encoding::DELTA_BINARY_PACKED,
        PageEncoding::DeltaLengths => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        PageEncoding::DeltaStrings => Encoding::DELTA_BYTE_ARRAY,
    }
}
