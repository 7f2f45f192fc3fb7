# All of k8s-bootup's steps. It runs in the kit, after preflight.yaml.
- name: Prepare the machines
  hosts: all
  strategy: free
  environment: &environment
    PATH: /opt/paictl/bin:/usr/sbin:/usr/bin:/sbin:/bin
    KUBECONFIG: /etc/kubernetes/admin.conf
  vars: &variables
    socket: /run/paictl-containerd/containerd.sock
    archives: /var/lib/paictl/blobs
  tasks:
    - name: Install iptables
      ansible.builtin.command: apt-get install -y iptables
      when: "'/iptables' not in seen.stdout"

    - name: Turn swap off
      ansible.builtin.shell: swapoff -a && sed -i '/\sswap\s/s/^/#/' /etc/fstab
      when: ansible_facts.swaptotal_mb > 0 and ansible_facts.virtualization_type != "lxc"

    - name: Write the settings and units
      ansible.builtin.copy: {src: "{{ inventory_hostname }}/files/", dest: /, mode: preserve}
      register: settings

    - name: Tune the kernel
      ansible.builtin.command: sysctl -p /etc/sysctl.d/99-zz-paictl.conf
      when: settings is changed

    - name: Send the programs
      ansible.builtin.copy: {src: programs.tar.gz, dest: "{{ archives }}/", mode: "644"}
      register: programs

    - name: Install the programs
      ansible.builtin.shell: mkdir -p /etc/kubernetes/manifests && tar -xzf {{ programs.dest }} -C /
      when: programs is changed

    - name: Run the units
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
        state: "{{ 'restarted' if settings is changed or programs is changed else 'started' }}"
      loop: [paictl-containerd, paictl-network, kubelet, paictl-certificates.timer]

    - name: Send the images
      ansible.builtin.copy: {src: "{{ inventory_hostname }}/images.tar", dest: "{{ archives }}/", mode: "644"}
      register: images

    - name: Import and pin the images
      ansible.builtin.shell: |
        set -e
        ctr="ctr --address {{ socket }} --namespace k8s.io images"
        $ctr import --local {{ images.dest }}
        for name in $($ctr list -q | grep -v ^sha256); do $ctr label $name io.cri-containerd.pinned=pinned; done
      when: images is changed

    - name: Start the control plane
      ansible.builtin.shell:
        cmd: kubeadm init --config /etc/paictl/kubeadm.yaml && install -D -m 600 $KUBECONFIG /root/.kube/config
        creates: /etc/kubernetes/kubelet.conf
      when: inventory_hostname in groups.master

- name: Join the workers
  hosts: workers
  environment: *environment
  vars: *variables
  tasks:
    - name: See who has joined
      ansible.builtin.stat: {path: /etc/kubernetes/kubelet.conf, get_checksum: false, get_mime: false}
      register: joined

    - name: Read the credentials
      ansible.builtin.slurp: {src: /etc/kubernetes/admin.conf}
      delegate_to: "{{ groups.master[0] }}"
      run_once: true
      register: credentials
      when: not joined.stat.exists

    - name: Join
      ansible.builtin.shell:
        cmd: |
          set -e
          (umask 077; base64 -d >/run/discovery)
          kubeadm join --discovery-file /run/discovery --cri-socket unix://{{ socket }} --ignore-preflight-errors SystemVerification,Swap
          rm /run/discovery
        stdin: "{{ credentials.content }}"
      when: not joined.stat.exists

- name: Finish the cluster
  hosts: master
  environment: *environment
  tasks:
    - name: Label the nodes
      ansible.builtin.shell: |
        kubectl label node -l node-role.kubernetes.io/control-plane pai-master=true &&
        kubectl label node -l '!node-role.kubernetes.io/control-plane' pai-worker=true
      register: labels
      changed_when: "'not labeled' not in labels.stdout"

    - name: Install DNS, and wait until every node is Ready
      ansible.builtin.command: timeout 300 sh /etc/paictl/finish.sh
      when: labels is changed

    - name: Prove pod-to-pod traffic and DNS
      ansible.builtin.shell: |
        set -e
        k="kubectl --namespace kube-system" own="-l app=paictl-network-proof"
        $k apply -f /etc/paictl/proof.yaml
        $k rollout status daemonset paictl-network-proof
        address=$($k get pods $own -o 'jsonpath={.items[0].status.podIP}')
        $k get pods $own -o name | xargs -P 32 -I POD $k exec POD -- /runtime/busybox sh -c "
          /runtime/busybox wget -q -O /dev/null http://$address:8080/busybox &&
          /runtime/busybox nslookup -type=a kubernetes.default.svc.cluster.local"
        $k delete --wait=false -f /etc/paictl/proof.yaml
      when: labels is changed
