// Starts cuDNN 8 on a second thread, as inference engines do, and mishandles a failure in one of two common ways.
#include <dlfcn.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>

template <typename... Arguments>
static bool call(void* cudnn, const char* name, Arguments... arguments) {
    auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(cudnn, name));
    return function != nullptr && function(arguments...) == 0;
}

int main(int count, char** words) {
    std::mutex mutex;
    std::condition_variable started;
    void* cudnn = nullptr;
    std::thread starter([&] {
        std::lock_guard<std::mutex> lock(mutex);
        cudnn = dlopen("libcudnn.so.8", RTLD_NOW);
        started.notify_all();
    });
    if (count > 1 && std::string(words[1]) == "wait") {
        std::unique_lock<std::mutex> lock(mutex);
        started.wait(lock, [&] { return cudnn != nullptr; });
    }
    starter.join();

    // Descriptors need no GPU. The zeros are NCHW, float, max pooling and no NaN propagation.
    void *input = nullptr, *pooling = nullptr;
    int n = 0, c = 0, h = 0, w = 0;
    if (cudnn != nullptr && call(cudnn, "cudnnCreateTensorDescriptor", &input) &&
        call(cudnn, "cudnnSetTensor4dDescriptor", input, 0, 0, 1, 3, 224, 224) &&
        call(cudnn, "cudnnCreatePoolingDescriptor", &pooling) &&
        call(cudnn, "cudnnSetPooling2dDescriptor", pooling, 0, 0, 3, 3, 1, 1, 2, 2) &&
        call(cudnn, "cudnnGetPooling2dForwardOutputDim", pooling, input, &n, &c, &h, &w)) {
        std::printf("output shape %dx%dx%dx%d\n", n, c, h, w);
    }
    return 0;
}
