/* One of cuDNN's sub-libraries. The front library does all the work; a part only has a release. */
const int standin_release = CUDNN_NUMBER;
const char standin_part[] = PART;
