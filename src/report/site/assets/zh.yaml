# The site's phrases in Simplified Chinese, by their English text.
# `{}` stands for a number, `{component}` for the title of any component, and `{{ … }}` is a template's variable.

# Verdicts and statuses
works: 可用
loads: 仅能加载
fails: 失败
error: 测试机故障
untested: 未测试
unavailable: 无法安装
its checks passed on a named GPU: 已在注明的显卡上通过检查
what ran passed, but that is no proof on a GPU: 已运行的检查均通过，但未经 GPU 验证
a check failed, crashed or timed out: 有检查失败、崩溃或超时
the test machine was at fault: 问题出在测试机上
it could not run here: 无法在此环境运行
its packages cannot be had together: 所需的软件包不存在或无法同时安装
passed: 通过
failed: 未通过
crashed: 崩溃
timed-out: 超时
skipped: 已跳过
supported: 受支持
unknown: 未知

# Causes
dependency-conflict: 依赖无法满足
system-abi-mismatch: 系统 ABI 不匹配
cudnn-sublibrary-mismatch: cuDNN 子库版本不一致
library-shadowed: 库被另一副本遮蔽
library-missing: 缺少库
driver-library-mismatch: 驱动库与内核驱动不匹配
driver-too-old: 驱动过旧
cudnn-version-mismatch: cuDNN 版本不匹配
cuda-version-mismatch: CUDA 版本不匹配
tensorrt-mismatch: TensorRT 版本不匹配
component-version-mismatch: 组件版本不匹配
arch-unsupported: 不支持该 GPU 架构
ptx-unsupported: 驱动无法编译该 PTX
cpu-only-build: 仅支持 CPU 的构建
import-failed: 导入失败
build-failed: 构建失败
extension-mismatch: 扩展与框架不匹配
tests-failed: 测试未通过
cpu-fallback: 回退到了 CPU
wrong-result: 计算结果错误
out-of-memory: 显存不足
undetermined: 原因未定

# Axes and caveats
framework: 框架
driver: 驱动
driver {}: 驱动 {}
OS: 操作系统
stray: 环境干扰
GPU model: GPU 型号
driver mode: 驱动模式
cause: 原因
platform: 平台
project: 项目
image: 镜像
none: 无
no {component}: 无 {component}
no driver: 无驱动
Without a framework: 不使用框架
Linux on aarch64: aarch64 上的 Linux
Wine (no evidence for Windows): Wine（不能作为 Windows 的依据）
host: 本机驱动
load-only: 仅加载驱动库
forward-compat: 前向兼容
not used: 未使用
CUDA not used: 未使用 CUDA
"{component} not used": 未使用 {component}
driver not used: 未使用驱动
f16 declined: 拒绝 f16
bf16 declined: 拒绝 bf16
PTX refused: PTX 被拒绝
every workload skipped: 所有工作负载均已跳过
flaky: 结果不稳定
was expected to fail: 原本预期会失败
from an earlier run: 来自较早的运行
"{} day old": "{} 天前"
"{} days old": "{} 天前"
"last try: error": 最近一次：测试机故障
"last try: untested": 最近一次：未测试

# The index
Dark: 深色
Run of {{ started }}: 运行于 {{ started }}
"{{ legend.0.count }} of {{ cells | length }} proved on {{ gpus | join(sep=\", \") }}": "{{ cells | length }} 个组合中有 {{ legend.0.count }} 个已在 {{ gpus | join(sep=\", \") }} 上验证"
none of these cells has been proved on a GPU: 这些组合均未经 GPU 验证
Only known to load: 仅知能加载
Sections: 页面导航
Known to work: 已知可用
Grid: 矩阵
Failures: 失败
Changes: 变化
Timings: 耗时
that driver's libraries, with no device.: 只加载该驱动的库，没有设备。
that driver's libraries over an older kernel driver.: 该驱动的库运行在较旧的内核驱动之上。
the framework loaded nothing of it, so the result proves nothing about that pair.: 框架没有加载其中任何库，因此结果不能说明两者是否兼容。
Made by knowngood {{ harness }}: 由 knowngood {{ harness }} 生成
A cell's evidence: 该组合的依据
Open as a page: 单独打开
Close: 关闭
"Every combination of the values in a row was run and passed. A range has no gap: each release series in it was run.": 同一行中各取值的每种组合都已运行并通过。版本范围内没有空缺：其中每个版本系列都运行过。
Nothing has been proved on a GPU.: 尚无经 GPU 验证的组合。
These passed the checks that ran, which is no proof that they compute right on a GPU.: 以下组合通过了已运行的检查，但这不能证明它们在 GPU 上计算正确。
Framework: 框架
With: 其他条件
Evidence: 依据
Date: 日期
Show {{ hidden }} more: 显示其余 {{ hidden }} 行
The grid has {{ framework.left_out }} more.: 另有 {{ framework.left_out }} 行，见矩阵。

# Find mine
Find mine: 查我的配置
"This needs scripts. The same answers come from:": 此功能需要脚本。以下命令给出相同的答案：
Nothing that you enter leaves this page.: 所填内容不会离开本页。
Your GPU, or the output of nvidia-smi: 显卡型号，或 nvidia-smi 的输出
A Jetson is not covered. It needs the builds that NVIDIA publishes for its JetPack release.: 不涵盖 Jetson。它需要 NVIDIA 为相应 JetPack 版本发布的构建。
"This page has no answer for these GPUs. This command has:": 本页没有针对这些显卡的答案，请运行以下命令：
any: 不限
Driver: 驱动
no GPU: 无 GPU
Oldest driver: 最低驱动版本
That names no GPU or driver. Paste the whole output of nvidia-smi.: 其中没有显卡或驱动信息。请粘贴 nvidia-smi 的完整输出。
Write the driver's own version, such as 550.54, and not the CUDA that it supports.: 请填写驱动本身的版本（如 550.54），而不是它支持的 CUDA 版本。
No GPU is named, so nothing here is checked against one.: 未指定显卡，因此以下结果未按显卡核对。
Compute capability {}.: 计算能力 {}。
This GPU is not known; give its architecture, such as sm_86.: 无法识别这块显卡，请填写它的架构，如 sm_86。
No driver is named.: 未指定驱动。
"Combinations found: {}.": 找到 {} 个组合。
Nothing is known to work.: 没有已知可用的组合。
The answers did not load. They are in the site's folder, under cells/.: 未能加载答案，它们位于站点目录的 cells/ 下。

# The catalog
The releases that suit your GPU and driver, from what their wheels hold and from real runs.: 适合你的显卡和驱动的版本，依据是 wheel 的实际内容和真实的运行结果。
What should I install?: 我该装什么？
Test results: 测试结果
Name your GPU, such as RTX 3060 or sm_86.: 请填写显卡型号，如 RTX 3060 或 sm_86。
Choose what you want to install.: 请选择要安装的软件包。
No driver is named, so check the one that the answer needs.: 未指定驱动，请核对答案所需的驱动版本。
"This page has no answer for this combination. This command has:": 本页没有针对这一组合的答案，请运行以下命令：
Nothing is known to suit this machine.: 没有已知适合这台机器的版本。
With uv: 使用 uv
declared by its build or vendor: 据其构建或厂商所述
No run here has tested it.: 本站没有它的运行结果。
No run here has tested all of it.: 本站的运行结果只涵盖其中一部分。
Copy a link to this answer: 复制此答案的链接
All builds of {}: "{} 的所有构建"
The last release for each GPU: 各显卡可用的最后一个版本
On Linux for x86-64. Choose a package to see all of its builds.: 适用于 x86-64 的 Linux。点击软件包可查看它的所有构建。
"Amber: no newer release is known to serve that GPU. A name such as cu126 marks a build from the vendor's own index.": 黄色表示没有已知支持该显卡的更新版本。cu126 之类的名称表示来自厂商自己索引的构建。
Atom feed: Atom 订阅
Releases that drop a GPU or need a newer driver: 不再支持某些显卡或需要更新驱动的版本
As a plain install gives them, on Linux for x86-64.: 以 x86-64 的 Linux 上直接安装所得的构建为准。
It drops {{ cards }}.: 不再支持 {{ cards }}。
A build on the vendor's own index still serves {{ cards }}.: 厂商自己索引上的构建仍支持 {{ cards }}。
The oldest driver rises from {{ release.driver.0 }} to {{ release.driver.1 }}.: 最低驱动版本从 {{ release.driver.0 }} 提高到 {{ release.driver.1 }}。
Which {{ package.name }} runs on which GPU?: 哪个版本的 {{ package.name }} 能在哪些显卡上运行？
Get the command for your machine: 获取适合你的机器的安装命令
computed: 已在显卡上计算
its checks passed on a GPU of this kind: 已在此类显卡上通过检查
loaded: 已加载
it passed a run without such a GPU, and its build serves one: 在没有此类显卡的情况下通过了运行，且其构建支持此类显卡
read from the build: 读自构建
its wheel or its vendor says so, and no run has tested it: 据其 wheel 或厂商所述，未经运行验证
does not run: 无法运行
the square leads to the reason: 点击方格可查看原因
too little is known to recommend it: 信息不足，无法推荐
The last release: 最后可用的版本
The last on the default index: 默认索引上最后可用的版本
A number in a square is the oldest driver for that GPU, where it needs a newer one. PTX means that the driver compiles the code at the first start. Of each series, the newest release is shown, and any that was run.: 方格中的数字表示该显卡需要更新的驱动时的最低版本。PTX 表示代码在首次启动时由驱动编译。每个版本系列显示最新的版本，以及运行过的版本。
What is known of each build: 各构建的已知信息
"Read from:": 来源：
Supported versions: 支持的版本
"Supported versions of {{ projects | join(sep=\", \") }}": "{{ projects | join(sep=\", \") }} 支持的版本"

# The grid
Choose a square to see its evidence. An empty one is not in the matrix.: 点击方格查看依据。空白表示该组合不在矩阵中。
Result: 结果
Known failures: 已知失败
Rows: 行
Columns: 列
Filter: 筛选
Verdict: 结论
Search: 搜索
Reset: 重置
Copy a link to this view: 复制此视图的链接
"{} cells": "{} 个组合"
"{} of {} cells": "{} 个组合（共 {} 个）"
Show more rows ({} left): 显示更多行（还有 {} 行）

# Failures, changes and timings
Failures by cause: 失败原因
1 cell: 1 个组合
"{{ group.count }} cells": "{{ group.count }} 个组合"
In common: 共同点
in no passing cell: 通过的组合中均无此值
"Fix:": 解决办法：
See the evidence: 查看依据
and {{ rest }} more: 另有 {{ rest }} 个
and {{ chart.left_out }} more: 另有 {{ chart.left_out }} 个
Changes since the last run: 自上次运行以来的变化
No earlier run is on record.: 没有更早的运行记录。
Nothing changed.: 没有变化。
Regressed: 由通过变为失败
Evidence lost: 依据变弱
Slower: 变慢
Another outcome: 结果不同
Fixed: 已修复
Evidence gained: 依据增强
Faster: 变快
Other versions, same outcome: 版本有变，结果不变
New: 新增
Flaky: 结果不稳定
Not decided this time: 本次未得出结论
Accepted as a known failure: 已列为已知失败
Left the matrix: 已移出矩阵
Carried along from earlier runs: 沿用较早运行的结果
"{{ changes.regressions }} regressed": "{{ changes.regressions }} 个组合由通过变为失败"
failing since {{ change.since }}: 自 {{ change.since }} 起失败
"In the lock:": 锁文件中的变化：
Incomplete: 结果不完整
Conflict: 结果冲突
Locks differ: 锁文件不一致
"last try: loads": 最近一次：仅能加载
"last try: fails": 最近一次：失败
The median time of one call, with its 95% interval. Shorter is better. The line beside a bar shows its last runs, oldest first.: 单次调用耗时的中位数及其 95% 置信区间，越短越好。条形旁的折线是最近几次运行，从旧到新。
throttled: 已降频
slower: 变慢
faster: 变快
same: 持平
cannot tell: 无法判断

# A cell
"Expected to fail, and did not:": 预期失败，实际却通过：
"Known failure:": 已知失败：
"A later attempt:": 之后的一次尝试：
"Cause:": 原因：
"Also found:": 另外发现：
Asked for and loaded: 要求的版本与实际加载
Library: 库
Asked for: 要求
Loaded: 实际加载
not the file asked for: 不是所要求的文件
unverified: 未经核实
not seen: 未见加载
Loaded files: 已加载的文件
Packages: 软件包
Checks and workloads: 检查与工作负载
Other load checks: 其他加载检查
on {{ check.device }}: 设备：{{ check.device }}
"{{ check.passed_variants }} of {{ check.variants.count }} variants passed": "{{ check.variants.count }} 个变体中 {{ check.passed_variants }} 个通过"
Failed tests: 未通过的测试
Artifacts: 保留的文件
DLLs loaded: 已加载的 DLL
Timings on {{ gpu }}: "{{ gpu }} 上的耗时"
Bench: 基准测试
Median, 95% interval: 中位数及 95% 置信区间
Rate: 速率
Against earlier runs: 与以往运行相比
Install it: 安装
Run it again: 重新运行
History: 历史
"Prediction:": 预测：
This is from vendors' tables, not from a run.: 此结论来自厂商的兼容性表，并非实际运行。
Log: 日志
The end of the log: 日志末尾
whole file: 完整文件
Copy: 复制
Copied: 已复制
