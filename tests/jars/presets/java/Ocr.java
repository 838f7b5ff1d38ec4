import static org.bytedeco.leptonica.global.leptonica.*;
import static org.bytedeco.opencv.global.opencv_core.*;
import static org.bytedeco.opencv.global.opencv_imgproc.*;
import static org.bytedeco.tesseract.global.tesseract.*;

import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.*;
import org.bytedeco.leptonica.*;
import org.bytedeco.opencv.opencv_core.*;
import org.bytedeco.tesseract.*;

/** Renders a page, and reads it. The argument is the folder with eng.traineddata. */
public class Ocr {
    public static void main(String[] arguments) {
        String[] lines = {"Seven boxes left the harbour", "on Tuesday at 9 in the morning"};
        Mat page = new Mat(200, 900, CV_8UC1, Scalar.WHITE);
        for (int line = 0; line < lines.length; line++)
            putText(page, lines[line], new Point(30, 80 + 70 * line), FONT_HERSHEY_DUPLEX, 1.4, Scalar.BLACK, 2, LINE_AA, false);

        PIX image = PIX.create(page.cols(), page.rows(), 8);
        UByteIndexer from = page.createIndexer(), to = image.createIndexer();
        for (int y = 0; y < page.rows(); y++)
            for (int x = 0; x < page.cols(); x++) to.put(y, x, from.get(y, x));
        pixEndianByteSwap(image);
        pixSetResolution(image, 200, 200);

        TessBaseAPI reader = new TessBaseAPI();
        System.out.println("started: " + reader.Init(arguments[0], "eng"));
        reader.SetImage(image);
        BytePointer text = reader.GetUTF8Text();
        System.out.print(text.getString());
        TessDeleteText(text);

        ResultIterator words = reader.GetIterator();
        int[] left = {0}, top = {0}, right = {0}, bottom = {0};
        do {
            BytePointer word = words.GetUTF8Text(RIL_WORD);
            words.BoundingBox(RIL_WORD, left, top, right, bottom);
            System.out.println(word.getString() + " " + left[0] + "," + top[0] + " " + right[0] + "," + bottom[0]
                + " " + Float.floatToIntBits(words.Confidence(RIL_WORD)));
            TessDeleteText(word);
        } while (words.Next(RIL_WORD));
        TessResultIteratorDelete(words);
        reader.End();
        image.destroy();
    }
}
