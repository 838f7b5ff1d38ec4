//! Renders a page, and reads it. The argument is the folder with eng.traineddata.

use natptr::prelude::*;
use presets::org::bytedeco::leptonica::{global::leptonica::*, *};
use presets::org::bytedeco::opencv::global::{opencv_core::*, opencv_imgproc::*};
use presets::org::bytedeco::opencv::opencv_core::*;
use presets::org::bytedeco::tesseract::{global::tesseract::*, *};

fn main() -> natptr::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    unsafe {
        let lines = ["Seven boxes left the harbour", "on Tuesday at 9 in the morning"];
        let page = Mat::new((200, 900, CV_8UC1, &Scalar::WHITE()?))?;
        for (line, text) in (0..).zip(lines) {
            putText((
                &page,
                text,
                &Point::new((30, 80 + 70 * line))?,
                FONT_HERSHEY_DUPLEX,
                1.4,
                &Scalar::BLACK()?,
                2,
                LINE_AA,
                false,
            ))?;
        }

        let image = PIX::create((page.cols()?, page.rows()?, 8))?;
        let (from, to): (UByteIndexer, UByteIndexer) =
            (page.create_indexer()?, image.create_indexer()?);
        for y in 0..page.rows()? {
            for x in 0..page.cols()? {
                to.put([y, x], from.get([y, x])?)?;
            }
        }
        pixEndianByteSwap(&image)?;
        pixSetResolution(&image, 200, 200)?;

        let reader = TessBaseAPI::new(())?;
        println!("started: {}", reader.init((&arguments[0], "eng"))?);
        reader.set_image(&image)?;
        let text = reader.get_utf8_text()?;
        print!("{}", text.get_string()?);
        TessDeleteText(&text)?;

        let words = reader.get_iterator()?;
        let (mut left, mut top, mut right, mut bottom) = ([0], [0], [0], [0]);
        loop {
            let word = words.get_utf8_text(RIL_WORD)?;
            words.bounding_box((RIL_WORD, &mut left, &mut top, &mut right, &mut bottom))?;
            println!(
                "{} {},{} {},{} {}",
                word.get_string()?,
                left[0],
                top[0],
                right[0],
                bottom[0],
                words.confidence(RIL_WORD)?.to_bits()
            );
            TessDeleteText(&word)?;
            if !words.next(RIL_WORD)? {
                break;
            }
        }
        TessResultIteratorDelete(&words)?;
        reader.end()?;
        image.destroy()
    }
}
