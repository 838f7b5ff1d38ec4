import static org.bytedeco.opencv.global.opencv_core.*;
import static org.bytedeco.opencv.global.opencv_imgproc.*;

import java.util.Arrays;
import org.bytedeco.opencv.opencv_core.*;
import org.bytedeco.opencv.opencv_features2d.*;

/** Finds the features of a scene in a turned copy of it. */
public class Matching {
    public static void main(String[] arguments) {
        Mat scene = new Mat(400, 400, CV_8UC1, new Scalar(30));
        RNG random = new RNG(7);
        for (int shape = 0; shape < 120; shape++) {
            Rect box = new Rect(random.uniform(0, 380), random.uniform(0, 380), random.uniform(8, 50), random.uniform(8, 50));
            rectangle(scene, box, new Scalar(random.uniform(60, 255)), FILLED, LINE_8, 0);
        }
        Mat turned = new Mat();
        warpAffine(scene, turned, getRotationMatrix2D(new Point2f(200, 200), 20, 0.9), scene.size());

        ORB detector = ORB.create();
        detector.setMaxFeatures(300);
        System.out.println(detector.getDefaultName().getString().trim() + ", empty: " + detector.empty());
        KeyPointVector here = new KeyPointVector(), there = new KeyPointVector();
        Mat described = new Mat(), describedThere = new Mat();
        detector.detectAndCompute(scene, new Mat(), here, described);
        detector.detectAndCompute(turned, new Mat(), there, describedThere);
        byte[] bytes = new byte[described.rows() * described.cols()];
        described.data().get(bytes);
        System.out.println(here.size() + " and " + there.size() + " features, hash " + Arrays.hashCode(bytes));

        BFMatcher matcher = new BFMatcher(NORM_HAMMING, false);
        DMatchVectorVector candidates = new DMatchVectorVector();
        matcher.knnMatch(described, describedThere, candidates, 2);
        DMatchVector good = new DMatchVector();
        for (long at = 0; at < candidates.size(); at++) {
            DMatchVector pair = candidates.get(at);
            if (pair.get(0).distance() < 0.7f * pair.get(1).distance()) good.push_back(pair.get(0));
        }
        System.out.println(good.size() + " good matches");
        for (long at = 0; at < good.size(); at += 10) {
            DMatch match = good.get(at);
            Point2f from = here.get(match.queryIdx()).pt(), to = there.get(match.trainIdx()).pt();
            System.out.println(Float.floatToIntBits(from.x()) + " to " + Float.floatToIntBits(to.y()) + " by " + (int) match.distance());
        }
        System.out.println("as its own class again: " + new ORB(detector.asAlgorithm()).getMaxFeatures());
    }
}
